_base_ = "fixmatch_fashion-mnist-40.py"

model = dict(algorithm=dict(type="MixMatch"))
train_dataloader = dict(sampler=dict(unlabelled_ratio=2))  # it trains on two views of each
