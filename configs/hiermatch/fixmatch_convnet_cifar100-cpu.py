_base_ = [
    "../_base_/datasets/cifar100.py",
    "../_base_/models/convnet.py",
    "../_base_/schedules/cpu.py",
    "../_base_/default_runtime.py",
]

split = dict(budget=(2500, 7500))
model = dict(algorithm=dict(type="FixMatch", threshold=0.8))
