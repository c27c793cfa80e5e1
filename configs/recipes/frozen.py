_base_ = ["../_base_/datasets/photos.py", "../_base_/default_runtime.py"]

# The model trains on every label. Its score and calibration come from heads trained on 4 of 5 folds.
split = dict(val_size=0)
cross_validation = 5

data_preprocessor = dict(type="ViewPreprocessor", strong=[dict(type="FeatureDropout", prob=0.3)])
model = dict(
    type="HierMatch",
    frozen=True,
    backbone=dict(type="TimmBackbone", name="vit_small_patch14_dinov2.lvd142m"),
    head=dict(type="MarginalHead"),
    algorithm=dict(type="FreeMatch", lambda_f=0, restrict=True, align=True),
    lift_rare=0.5,
)

train_cfg = dict(type="StepLoop", max_iters=400, val_interval=1_000_000)
train_dataloader = dict(
    batch_size=128, sampler=dict(type="HierarchicalSampler", unlabelled_ratio=2, unlabelled_from=0.3, full_weight_at=4)
)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=0.01, weight_decay=0.5, fused=True))
param_scheduler = dict(type="CosineLR")
default_hooks = dict(logger=dict(interval=50, progress_bar=True), checkpoint=dict(interval=-1))
