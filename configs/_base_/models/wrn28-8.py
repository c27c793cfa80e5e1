model = dict(
    type="HierMatch",
    backbone=dict(type="WideResNet", depth=28, width=8),
    head=dict(type="SplitHead"),
)
