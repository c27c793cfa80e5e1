# The parts that won on CIFAR-100 on a CPU. They have not been tuned here.
_base_ = "../hiermatch/fixmatch_wrn28-2_cifar100-lt.py"

model = dict(
    head=dict(type="MarginalHead"),
    algorithm=dict(threshold=0.7),
)
