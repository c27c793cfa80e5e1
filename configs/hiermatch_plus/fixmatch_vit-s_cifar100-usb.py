_base_ = ["../_base_/datasets/cifar100.py", "../_base_/default_runtime.py"]

# The schedule of USB's CIFAR-100 benchmark (Wang et al., 2022), with 400 labels. For coarse ones, set (400, 9600).
split = dict(budget=(400,))

# USB pretrained its own ViT-S on ImageNet, with patches of 2 px. DINOv2-S at 224 px has as many patches.
dataset = dict(image_size=224)
data_preprocessor = dict(weak=[dict(type="RandomCrop", padding=0.125), dict(type="RandomFlip")])
model = dict(
    type="HierMatch",
    backbone=dict(type="TimmBackbone", name="vit_small_patch14_dinov2.lvd142m"),
    head=dict(type="CentredHead", head=dict(type="MarginalHead")),
    algorithm=dict(type="FixMatch", threshold=0.95, restrict=True),
)

train_cfg = dict(type="StepLoop", max_iters=204_800, val_interval=2048)
train_dataloader = dict(global_batch_size=8, sampler=dict(type="HierarchicalSampler", unlabelled_ratio=1))
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=5e-4, weight_decay=5e-4, fused=True),
    paramwise_cfg=dict(layer_decay_rate=0.5, flat_decay_mult=0.0),
)
param_scheduler = dict(type="CosineLR", shape="fixmatch", warmup=0.025)
default_hooks = dict(frozen_start=dict(type="FrozenStartHook"), checkpoint=dict(interval=2048, max_keep_ckpts=3))

cpu = dict(amp=True)
gpu = dict(amp=True)
