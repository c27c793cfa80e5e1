_base_ = "fixmatch_fashion-mnist-40.py"

model = dict(algorithm=dict(type="Supervised"))
train_dataloader = dict(batch_size=200)
