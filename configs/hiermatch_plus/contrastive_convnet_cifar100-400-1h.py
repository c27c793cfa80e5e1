# Four labels per class, as in the paper's Table 3. Few pseudo-labels are right, so most is learnt by contrast.
_base_ = "../hiermatch/fixmatch_convnet_cifar100-cpu.py"

split = dict(budget=(400, 0))

# These crops show things at about the size that they have in a whole test image.
data_preprocessor = dict(
    weak=[dict(type="RandomResizedCrop", size=24, scale=(0.2, 1.0)), dict(type="RandomFlip")],
    strong=[
        dict(type="ColorJitter", brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1, prob=0.8),
        dict(type="RandomGrayscale"),
    ],
)
model = dict(
    backbone=dict(channels=(32, 96, 192, 256, 256, 768), kernels=(3, 3, 3, 3, 3, 1), whiten=True),
    head=dict(type="CentredHead", head=dict(type="MarginalHead")),
    algorithm=dict(_delete_=True, type="Contrastive", start=0.5, lambda_u=1.5, label_smoothing=0.3),
    average_mirror=True,
)
train_dataloader = dict(batch_size=16, sampler=dict(unlabelled_ratio=8))
auto_scale_lr = dict(base_batch_size=16)
param_scheduler = dict(warmup=0.03)
train_cfg = dict(max_iters=12000, val_interval=1000)
