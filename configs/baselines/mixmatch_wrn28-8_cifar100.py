_base_ = "../hiermatch/mixmatch_wrn28-8_cifar100.py"

split = dict(budget=(10000,))
default_hooks = dict(cpu_advice=dict(cpu_config="configs/baselines/mixmatch_convnet_cifar100-cpu.py"))
