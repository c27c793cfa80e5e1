# `labels` is a label file or a folder of class folders. `hiermatch fit` fills it in.
dataset = dict(type="Photos", labels=None, image_size=224)

# A tenth of each class's finest labels validates, unless the labels have a val split of their own.
split = dict(val_size=0.1)

val_dataloader = dict(batch_size=64)
test_dataloader = dict(batch_size=64)
