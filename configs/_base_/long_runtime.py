# For runs that take days on a GPU.
_base_ = "default_runtime.py"

default_hooks = dict(
    checkpoint=dict(interval=4096, max_keep_ckpts=3),
    cpu_advice=dict(type="CpuAdviceHook", cpu_config="configs/hiermatch/fixmatch_convnet_cifar100-cpu.py"),
)
