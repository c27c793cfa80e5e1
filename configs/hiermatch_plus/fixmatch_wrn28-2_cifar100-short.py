# Sized for about 8 minutes on an H100, if a step takes 10 ms there. That has not been measured.
_base_ = "fixmatch_wrn28-2_cifar100.py"

train_cfg = dict(max_iters=45_000, val_interval=3000)
train_dataloader = dict(sampler=dict(unlabelled_from=0.1))
optim_wrapper = dict(optimizer=dict(lr=0.1))
param_scheduler = dict(shape="to_zero", warmup=0.02)
default_hooks = dict(checkpoint=dict(interval=3000))
