model = dict(
    type="HierMatch",
    backbone=dict(type="ConvNet", channels=(32, 64, 128, 512)),
    head=dict(type="SplitHead"),
)

# On hardware that has bfloat16.
cpu = dict(amp=True)
gpu = dict(amp=True)
