_base_ = ["../../configs/_base_/schedules/cpu.py", "../../configs/_base_/default_runtime.py"]
custom_imports = dict(imports=["tests.support.parts"])

dataset = dict(type="Blobs")
split = dict(budget=(12, 24), val_size=18)
data_preprocessor = dict(
    weak=[dict(type="RandomCrop", padding=1), dict(type="RandomFlip")],
    strong=[dict(type="RandAugment"), dict(type="Cutout")],
)
model = dict(
    type="HierMatch",
    backbone=dict(type="ConvNet", channels=(8, 24)),
    head=dict(type="SplitHead"),
    algorithm=dict(type="FixMatch", threshold=0.3),
)
train_cfg = dict(max_iters=12, val_interval=4)
optim_wrapper = dict(optimizer=dict(_delete_=True, type="SGD", lr=0.1, momentum=0.9, nesterov=True, weight_decay=1e-3))
train_dataloader = dict(batch_size=8)
val_dataloader = dict(batch_size=7)
test_dataloader = dict(batch_size=7)
default_hooks = dict(checkpoint=dict(interval=4), logger=dict(interval=4))
