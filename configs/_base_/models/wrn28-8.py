model = dict(
    type="HierMatch",
    backbone=dict(type="WideResNet", depth=28, width=8),
    head=dict(type="SplitHead"),
)

# Each applies only on its device, and `amp` only if that has bfloat16.
cpu = dict(amp=True)
gpu = dict(amp=True, compile=True, resident=True, cudnn_benchmark=True)
