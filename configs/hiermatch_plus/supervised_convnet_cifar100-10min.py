_base_ = "supervised_convnet_cifar100-2min.py"

model = dict(backbone=dict(channels=(24, 64, 128, 256, 768)))
train_cfg = dict(max_iters=11000, val_interval=11000)
