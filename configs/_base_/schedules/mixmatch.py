# The paper's MixMatch schedule for CIFAR-100. The global batch is shared out among the processes.
train_cfg = dict(type="StepLoop", max_iters=512_000, val_interval=4096)
train_dataloader = dict(global_batch_size=64, sampler=dict(type="HierarchicalSampler", unlabelled_ratio=1))

# Weights shrink by lr * weight_decay = 4e-5 a step.
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=0.002, betas=(0.9, 0.99), weight_decay=0.02, fused=True))
auto_scale_lr = dict(base_batch_size=64)
