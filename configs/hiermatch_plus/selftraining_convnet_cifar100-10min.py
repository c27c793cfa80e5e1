# Labelled images alone until the rate has fallen to nothing, then a short second cycle with pseudo-labels.
_base_ = "supervised_convnet_cifar100-2min.py"

model = dict(
    backbone=dict(channels=(24, 64, 128, 256, 768)),
    algorithm=dict(type="SelfTraining", start=0.87, keep=0.4, lambda_u=3),
)
train_dataloader = dict(sampler=dict(unlabelled_ratio=3, unlabelled_from=0.81))
param_scheduler = dict(restart=0.87, restart_rate=0.3)
train_cfg = dict(max_iters=10000, val_interval=10000)
