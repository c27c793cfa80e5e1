# DINOv2-S stays frozen, and only its low-rank adapters and the head are trained. Not tuned.
_base_ = ["../_base_/datasets/cub.py", "../_base_/default_runtime.py"]

model = dict(
    type="HierMatch",
    backbone=dict(type="TimmBackbone", name="vit_small_patch14_dinov2.lvd142m"),
    peft=dict(type="LoRA", rank=8),
    head=dict(type="CentredHead", head=dict(type="MarginalHead")),
    algorithm=dict(type="FixMatch", threshold=0.9, restrict=True),
)
train_cfg = dict(type="StepLoop", max_iters=5000, val_interval=500)
train_dataloader = dict(
    global_batch_size=32, num_workers=4, sampler=dict(type="HierarchicalSampler", unlabelled_ratio=1)
)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=5e-4, weight_decay=5e-4, fused=True))
param_scheduler = dict(type="CosineLR", warmup=0.1)
default_hooks = dict(frozen_start=dict(type="FrozenStartHook"), checkpoint=dict(max_keep_ckpts=3))
cpu = dict(amp=True)
gpu = dict(amp=True)
