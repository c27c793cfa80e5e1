_base_ = ["../_base_/models/convnet.py", "../_base_/schedules/cpu.py", "../_base_/default_runtime.py"]

# 20 images of each garment are labelled as such, and 100 more only with their department.
dataset = dict(type="FashionMNISTSubset")
split = dict(budget=(200, 1000), val_size=500)

data_preprocessor = dict(
    type="ViewPreprocessor",
    dataset_mean=(73.0,),
    dataset_std=(90.0,),
    weak=[dict(type="RandomCrop", padding=2), dict(type="RandomFlip")],
    strong=[dict(type="RandAugment"), dict(type="Cutout", size=0.4)],
)
model = dict(
    backbone=dict(channels=(16, 32, 64, 128)),
    head=dict(type="MarginalHead"),
    algorithm=dict(type="FixMatch", threshold=0.7, restrict=True, align=True, label_smoothing=0.2),
)
train_dataloader = dict(sampler=dict(unlabelled_from=0.5))

# Only the last step is validated, so the validation labels choose nothing.
train_cfg = dict(max_iters=1000, val_interval=1000)
val_dataloader = dict(batch_size=250)
test_dataloader = dict(batch_size=250)
