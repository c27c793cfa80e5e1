_base_ = ["../_base_/datasets/photos.py", "../_base_/default_runtime.py"]

data_preprocessor = dict(
    type="ViewPreprocessor",
    weak=[dict(type="RandomCrop", padding=0.0625), dict(type="RandomFlip")],
    strong=[dict(type="RandAugment"), dict(type="Cutout", size=0.3)],
)
model = dict(
    type="HierMatch",
    backbone=dict(type="TimmBackbone", name="resnet18.a1_in1k"),
    head=dict(type="MarginalHead"),
    algorithm=dict(type="FixMatch", threshold=0.7, restrict=True, align=True, label_smoothing=0.2),
)

train_cfg = dict(type="StepLoop", max_iters=1000, val_interval=200)
train_dataloader = dict(
    batch_size=32, sampler=dict(type="HierarchicalSampler", unlabelled_ratio=1, unlabelled_from=0.5)
)
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=3e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.2))),
)
param_scheduler = dict(type="CosineLR", warmup=0.1)
default_hooks = dict(logger=dict(interval=50, progress_bar=True), checkpoint=dict(interval=200, max_keep_ckpts=2))

# On hardware that has bfloat16.
cpu = dict(amp=True)
gpu = dict(amp=True)
