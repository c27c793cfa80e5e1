# FixMatch from ImageNet weights. These settings are a starting point, and have not been tuned.
train_cfg = dict(type="StepLoop", max_iters=20_000, val_interval=1000)
train_dataloader = dict(
    global_batch_size=32, num_workers=4, sampler=dict(type="HierarchicalSampler", unlabelled_ratio=5)
)
optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=0.03, momentum=0.9, nesterov=True, weight_decay=1e-4, fused=True),
    paramwise_cfg=dict(norm_decay_mult=0.0, bias_decay_mult=0.0, custom_keys=dict(backbone=dict(lr_mult=0.1))),
)
param_scheduler = dict(type="CosineLR", shape="fixmatch", warmup=0.025)
auto_scale_lr = dict(base_batch_size=32)
