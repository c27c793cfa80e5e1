# The paper gives no schedule for its supervised baselines. They take MixMatch's here.
_base_ = "../hiermatch/mixmatch_wrn28-8_cifar100.py"

split = dict(budget=(10000,))
model = dict(algorithm=dict(_delete_=True, type="Supervised"))
default_hooks = dict(cpu_advice=dict(cpu_config="configs/baselines/supervised_convnet_cifar100-cpu.py"))
