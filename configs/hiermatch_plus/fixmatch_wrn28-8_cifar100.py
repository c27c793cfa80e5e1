# The parts that won on the CPU budget, on the paper's schedule. Not tuned or run in full at this size.
_base_ = "../hiermatch/fixmatch_wrn28-8_cifar100.py"

model = dict(
    head=dict(type="MarginalHead"),
    algorithm=dict(threshold=0.7),
)

# Each stage is two more shapes for torch.compile, which keeps eight.
train_dataloader = dict(sampler=dict(unlabelled_stages=3))
default_hooks = dict(cpu_advice=dict(cpu_config="configs/hiermatch_plus/fixmatch_convnet_cifar100-cpu.py"))
