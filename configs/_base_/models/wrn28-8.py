model = dict(
    type="HierMatch",
    backbone=dict(type="WideResNet", depth=28, width=8),
    head=dict(type="SplitHead"),
)

# These apply only where there is a GPU.
gpu = dict(amp=True, compile=True, resident=True, cudnn_benchmark=True)
