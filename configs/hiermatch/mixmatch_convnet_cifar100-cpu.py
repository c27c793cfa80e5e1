_base_ = "fixmatch_convnet_cifar100-cpu.py"

model = dict(algorithm=dict(_delete_=True, type="MixMatch", lambda_u=150))

# A step has 160 rows with gradients to FixMatch's 96, so this takes about as long.
train_cfg = dict(max_iters=1000)
