# The parts that won on CIFAR-100, with the paper's optimizer for MixMatch. Not tuned on NABirds.
_base_ = "../hiermatch/mixmatch_wrn50-2_nabirds.py"

model = dict(
    head=dict(type="MarginalHead"),
    algorithm=dict(_delete_=True, type="FixMatch", threshold=0.7),
)
