_base_ = ["../_base_/datasets/nabirds.py", "../_base_/default_runtime.py"]

model = dict(
    type="HierMatch",
    backbone=dict(type="TimmBackbone", name="wide_resnet50_2.tv_in1k"),
    head=dict(type="SplitHead"),
    algorithm=dict(type="MixMatch", temperature=0.5, alpha=0.75, num_views=2, lambda_u=100),
)

train_cfg = dict(type="StepLoop", max_iters=296_000, val_interval=2000)
train_dataloader = dict(
    global_batch_size=16,
    num_workers=4,
    sampler=dict(type="HierarchicalSampler", unlabelled_ratio=1),
)

# Rates are 1e-3 for the heads and 1e-5 for the backbone. Both shrink by lr * weight_decay = 2e-7 a step.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=1e-3, weight_decay=2e-4, fused=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.01, decay_mult=100))),
)
auto_scale_lr = dict(base_batch_size=16)
default_hooks = dict(checkpoint=dict(interval=2000, max_keep_ckpts=3))
cpu = dict(amp=True)
gpu = dict(amp=True, cudnn_benchmark=True)
