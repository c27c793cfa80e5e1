_base_ = "../demo/fashion_mnist.py"

# Four labels per garment and no coarse ones, so that nearly all must come from unlabelled images.
# The other configs here spend as many passes through the network, counting one with gradient as three.
split = dict(budget=(40,))
model = dict(algorithm=dict(_delete_=True, type="FixMatch"))
train_dataloader = dict(sampler=dict(unlabelled_ratio=4, unlabelled_from=0.0))
train_cfg = dict(max_iters=2000, val_interval=2000)
