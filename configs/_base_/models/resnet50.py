model = dict(
    type="HierMatch",
    backbone=dict(type="TimmBackbone", name="resnet50.tv_in1k"),
    head=dict(type="SplitHead"),
)

# Each applies only on its device, and `amp` only if that has bfloat16.
cpu = dict(amp=True)
gpu = dict(amp=True, cudnn_benchmark=True)
