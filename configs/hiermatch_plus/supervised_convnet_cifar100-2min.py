# The quickest way that we know to 45% from scratch. In a run this short, unlabelled images do not repay their time.
_base_ = "../hiermatch/fixmatch_convnet_cifar100-cpu.py"

model = dict(
    backbone=dict(channels=(16, 48, 96, 256, 512), kernels=(3, 3, 3, 2, 1), whiten=True),
    head=dict(type="MarginalHead"),
    algorithm=dict(_delete_=True, type="Supervised", label_smoothing=0.35),
    coarse_weight=2.5,
    average_mirror=True,
)
data_preprocessor = dict(weak=[dict(type="RandomCrop", padding=3), dict(type="RandomFlip")])
train_dataloader = dict(sampler=dict(unlabelled_ratio=0))
train_cfg = dict(max_iters=3200, val_interval=3200)
