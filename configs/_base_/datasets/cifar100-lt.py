_base_ = "cifar100.py"

# 10,847 training images: 500 of the first class, falling to 5 of the last.
dataset = dict(imbalance=100)
# The tail has no image to spare for validation, so the last step is tested.
split = dict(budget=(0.2, 0.4), val_size=0)
