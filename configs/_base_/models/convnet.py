model = dict(
    type="HierMatch",
    backbone=dict(type="ConvNet", channels=(24, 48, 96, 384)),
    head=dict(type="SplitHead"),
)
