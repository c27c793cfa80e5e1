_base_ = "fixmatch_wrn28-8_cifar100.py"

model = dict(backbone=dict(width=2))
optim_wrapper = dict(optimizer=dict(weight_decay=5e-4))
