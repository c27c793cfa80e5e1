# The shorter side is scaled to 256 px, and 224 x 224 are cropped.
dataset = dict(image_size=256, keep_ratio=True)

data_preprocessor = dict(
    type="ViewPreprocessor",
    weak=[dict(type="RandomCrop", size=224), dict(type="RandomFlip")],
    strong=[dict(type="RandAugment", num_ops=2, prob=0.5), dict(type="Cutout", size=0.5)],
    test=[dict(type="CenterCrop", size=224)],
)

val_dataloader = dict(batch_size=64, num_workers=4)
test_dataloader = dict(batch_size=64, num_workers=4)
