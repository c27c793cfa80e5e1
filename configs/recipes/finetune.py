_base_ = ["../_base_/datasets/photos.py", "../_base_/default_runtime.py"]

data_preprocessor = dict(
    type="ViewPreprocessor",
    weak=[dict(type="RandomResizedCrop", scale=(0.6, 1.0)), dict(type="RandomFlip")],
    strong=[dict(type="RandAugment"), dict(type="Cutout", size=0.3)],
)
model = dict(
    type="HierMatch",
    backbone=dict(type="TimmBackbone", name="vit_small_patch14_dinov2.lvd142m"),
    head=dict(type="CentredHead", head=dict(type="MarginalHead")),
    algorithm=dict(type="FixMatch", threshold=0.9, restrict=True),
)

# The frozen head is validated too, and is the result if no later step beats it.
train_cfg = dict(type="StepLoop", max_iters=1000, val_interval=100, val_begin=0)
train_dataloader = dict(batch_size=16, sampler=dict(type="HierarchicalSampler", unlabelled_ratio=1, balance=0.5))
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=2e-4, weight_decay=5e-4, fused=True),
    paramwise_cfg=dict(layer_decay_rate=0.65, flat_decay_mult=0.0),
    clip_grad=dict(max_norm=1.0),
)
param_scheduler = dict(type="CosineLR", warmup=0.1)
default_hooks = dict(
    frozen_start=dict(type="FrozenStartHook"),
    logger=dict(interval=50, progress_bar=True),
    checkpoint=dict(interval=200, max_keep_ckpts=2),
)

# On hardware that has bfloat16.
cpu = dict(amp=True)
gpu = dict(amp=True)
