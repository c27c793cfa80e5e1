# FixMatch's own schedule for CIFAR-100. The global batch is shared out among the processes.
train_cfg = dict(type="StepLoop", max_iters=2**20, val_interval=4096)
train_dataloader = dict(global_batch_size=64, sampler=dict(type="HierarchicalSampler", unlabelled_ratio=7))

optim_wrapper = dict(
    optimizer=dict(type="SGD", lr=0.03, momentum=0.9, nesterov=True, weight_decay=1e-3, fused=True),
    paramwise_cfg=dict(norm_decay_mult=0.0, bias_decay_mult=0.0),
)
param_scheduler = dict(type="CosineLR", shape="fixmatch")
auto_scale_lr = dict(base_batch_size=64)
