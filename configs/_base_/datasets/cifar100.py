dataset = dict(type="CIFAR100", data_root="data/cifar100")

# The budget's length chooses the levels: (a,) is 100 classes, (a, b) is 20/100, (a, b, c) is 8/20/100.
split = dict(budget=(8000, 2000), val_size=5000)

data_preprocessor = dict(
    type="ViewPreprocessor",
    # A pretrained backbone brings its own statistics instead.
    dataset_mean=(129.3, 124.1, 112.4),
    dataset_std=(68.2, 65.4, 70.4),
    weak=[dict(type="RandomCrop", padding=4), dict(type="RandomFlip")],
    strong=[dict(type="RandAugment", num_ops=2, prob=0.5), dict(type="Cutout", size=0.5)],
)

val_dataloader = dict(batch_size=250)
test_dataloader = dict(batch_size=250)
