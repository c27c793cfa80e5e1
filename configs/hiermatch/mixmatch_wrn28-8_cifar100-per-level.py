# Algorithm 1 to the letter: each level draws its own labelled and unlabelled batch.
_base_ = "mixmatch_wrn28-8_cifar100.py"

train_dataloader = dict(sampler=dict(per_level=True))
