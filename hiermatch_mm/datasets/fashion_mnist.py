"""The demo's data: a subset of Fashion-MNIST (Zalando Research, MIT licence)."""

from pathlib import Path

import numpy as np

from hiermatch_mm.datasets.image_set import ArrayImages, ImageSet
from hiermatch_mm.datasets.source import Source, Splits
from hiermatch_mm.registry import DATASETS
from hiermatch_mm.structures import Hierarchy, LabelTable

SUBSET = Path(__file__).parent / "data" / "fashion_mnist.npz"

# In the order of Fashion-MNIST's own label numbers.
GARMENTS = (
    ("tops", "t-shirt"),
    ("full-length", "trouser"),
    ("tops", "pullover"),
    ("full-length", "dress"),
    ("tops", "coat"),
    ("footwear", "sandal"),
    ("tops", "shirt"),
    ("footwear", "sneaker"),
    ("bags", "bag"),
    ("footwear", "ankle boot"),
)


@DATASETS.register_module()
class FashionMNISTSubset(Source):
    """6,000 training and 2,000 test images of ten garments in four departments."""

    native_size = 28

    def __init__(self, image_size: int | None = None) -> None:
        self.image_size = image_size

    def load(self) -> Splits:
        hierarchy = Hierarchy.from_paths(("department", "garment"), GARMENTS)
        with np.load(SUBSET, allow_pickle=False) as arrays:
            train, test = (
                ImageSet(
                    ArrayImages(arrays[f"{part}_images"][:, None], self.image_size),
                    LabelTable.from_paths(hierarchy, (GARMENTS[label] for label in arrays[f"{part}_labels"])),
                )
                for part in ("train", "test")
            )
        return Splits(train=train, test=test)
