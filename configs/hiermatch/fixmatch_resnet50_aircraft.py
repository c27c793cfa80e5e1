_base_ = [
    "../_base_/datasets/aircraft.py",
    "../_base_/models/resnet50.py",
    "../_base_/schedules/finetune.py",
    "../_base_/default_runtime.py",
]

model = dict(algorithm=dict(type="FixMatch", threshold=0.8))
default_hooks = dict(checkpoint=dict(max_keep_ckpts=3))
