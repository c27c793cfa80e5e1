# The parts that won on the CPU budget, on the paper's schedule. Not tuned or run in full at this size.
_base_ = "../hiermatch/fixmatch_wrn28-8_cifar100.py"

model = dict(
    head=dict(type="MarginalHead"),
    algorithm=dict(threshold=0.7, restrict=True, align=True, label_smoothing=0.2),
)
default_hooks = dict(cpu_advice=dict(cpu_config="configs/hiermatch_plus/fixmatch_convnet_cifar100-cpu.py"))
