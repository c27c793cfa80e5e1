# The parts that won on CIFAR-100 on a CPU. They have not been tuned here.
_base_ = "../hiermatch/fixmatch_resnet50_semi-inat.py"

model = dict(
    head=dict(type="MarginalHead"),
    algorithm=dict(threshold=0.7),
)
