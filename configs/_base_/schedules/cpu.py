# For the small ConvNet. In a run this short, Muon on the filters gains several points over SGD alone.
train_cfg = dict(type="StepLoop", max_iters=1500, val_interval=500)
train_dataloader = dict(batch_size=32, sampler=dict(type="HierarchicalSampler", unlabelled_ratio=1))

optim_wrapper = dict(
    optimizer=dict(
        type="FilterMuon", lr=0.1, filter_lr=0.7, momentum=0.9, nesterov=True, weight_decay=1e-3, fused=True
    ),
    paramwise_cfg=dict(norm_decay_mult=0.0, bias_decay_mult=0.0),
)
param_scheduler = dict(type="CosineLR", warmup=0.1)
auto_scale_lr = dict(base_batch_size=32)
