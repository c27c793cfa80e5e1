_base_ = [
    "../_base_/datasets/photos.py",
    "../_base_/models/convnet.py",
    "../_base_/schedules/cpu.py",
    "../_base_/default_runtime.py",
]

dataset = dict(image_size=32)
data_preprocessor = dict(
    type="ViewPreprocessor",
    weak=[dict(type="RandomCrop", padding=0.125), dict(type="RandomFlip")],
    strong=[dict(type="RandAugment"), dict(type="Cutout")],
)
model = dict(
    head=dict(type="MarginalHead"),
    algorithm=dict(type="FixMatch", threshold=0.7, restrict=True, align=True, label_smoothing=0.2, skip_failed=True),
)
train_dataloader = dict(sampler=dict(unlabelled_from=0.5, balance=0.5))
default_hooks = dict(logger=dict(progress_bar=True), checkpoint=dict(interval=500, max_keep_ckpts=2))
