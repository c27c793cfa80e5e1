_base_ = "../hiermatch/fixmatch_convnet_cifar100-cpu.py"

model = dict(
    head=dict(type="MarginalHead"),
    algorithm=dict(threshold=0.7, skip_failed=True),
)
train_dataloader = dict(sampler=dict(unlabelled_from=0.5))
