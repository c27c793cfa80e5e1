_base_ = [
    "../_base_/datasets/semi-inat.py",
    "../_base_/models/resnet50.py",
    "../_base_/schedules/finetune.py",
    "../_base_/default_runtime.py",
]

model = dict(algorithm=dict(type="FixMatch", threshold=0.8))
train_cfg = dict(max_iters=100_000, val_interval=5000)
default_hooks = dict(checkpoint=dict(interval=5000, max_keep_ckpts=3))
