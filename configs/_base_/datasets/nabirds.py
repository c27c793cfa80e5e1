# Images are stretched to 256 x 256, then cropped to 224.
dataset = dict(type="NABirds", data_root="data/nabirds", image_size=256)

# A fifth of each class, rounded up, is 4,972 images: for validation, and again for labels.
# The budget's length chooses the levels: (a,) is 555 classes, (a, b) is 404/555, (a, b, c) is 50/404/555.
split = dict(budget=(3977, 995), val_size=0.2)

data_preprocessor = dict(
    type="ViewPreprocessor",
    weak=[dict(type="RandomCrop", size=224), dict(type="RandomFlip")],
    strong=[dict(type="RandAugment", num_ops=2, prob=0.5), dict(type="Cutout", size=0.5)],
    test=[dict(type="CenterCrop", size=224)],
)

val_dataloader = dict(batch_size=64, num_workers=4)
test_dataloader = dict(batch_size=64, num_workers=4)
