model = dict(
    type="HierMatch",
    backbone=dict(type="ConvNet", channels=(32, 64, 128, 512)),
    head=dict(type="SplitHead"),
)

# On processors that have bfloat16.
cpu = dict(amp=True)
