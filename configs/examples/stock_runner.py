# Our model, sampler and metric under mmengine's own Runner, loops and hooks:
#     Runner.from_cfg(Config.fromfile("configs/examples/stock_runner.py")).train()
default_scope = "hiermatch_mm"
work_dir = "work_dirs/stock_runner"
randomness = dict(seed=0)

data = dict(type="DatasetPart", dataset=dict(type="FashionMNISTSubset"), split=dict(budget=(200, 1000), val_size=500))

# The sampler plans whole batches, so the loader must neither form nor collate any.
whole = dict(batch_size=None, collate_fn=dict(type="hiermatch_mm.whole_batch"))
train_dataloader = dict(
    dataset=dict(data, part="train"), sampler=dict(type="HierarchicalSampler", batch_size=32), **whole
)
val_dataloader = dict(dataset=dict(data, part="val"), sampler=dict(type="EvalSampler", batch_size=250), **whole)
test_dataloader = dict(val_dataloader, dataset=dict(data, part="test"))

model = dict(
    type="HierMatch",
    dataset=train_dataloader["dataset"],  # for its class tree
    backbone=dict(type="ConvNet", channels=(16, 32, 64, 128)),
    head=dict(type="MarginalHead"),
    algorithm=dict(type="FixMatch", threshold=0.7, restrict=True),
)
data_preprocessor = dict(
    mean=(73.0,),
    std=(90.0,),
    weak=[dict(type="RandomCrop", padding=2), dict(type="RandomFlip")],
    strong=[dict(type="RandAugment"), dict(type="Cutout", size=0.4)],
)

train_cfg = dict(by_epoch=False, max_iters=300, val_interval=100)
val_cfg = dict()
test_cfg = dict()
val_evaluator = dict(type="HierarchicalAccuracy")
test_evaluator = val_evaluator

optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1, momentum=0.9, nesterov=True, weight_decay=1e-3))
param_scheduler = dict(type="CosineAnnealingLR", by_epoch=False)
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=100),
)
log_processor = dict(by_epoch=False)
