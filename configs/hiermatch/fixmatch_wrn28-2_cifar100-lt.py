_base_ = [
    "../_base_/datasets/cifar100-lt.py",
    "../_base_/models/wrn28-8.py",
    "../_base_/schedules/fixmatch.py",
    "../_base_/long_runtime.py",
]

model = dict(backbone=dict(width=2), algorithm=dict(type="FixMatch", threshold=0.95))
train_cfg = dict(max_iters=250_000)
train_dataloader = dict(sampler=dict(unlabelled_ratio=2))
optim_wrapper = dict(optimizer=dict(weight_decay=5e-4))
