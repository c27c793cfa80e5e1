"""Images with their labels, read a batch at a time."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from hiermatch_mm.datasets.file_images import FileImages
from hiermatch_mm.errors import require
from hiermatch_mm.images.decode import Picture, read_picture
from hiermatch_mm.images.framing import MAX_SIDE, Framing
from hiermatch_mm.structures import Batch, BatchPlan, Hierarchy, LabelTable, Provenance


class Images(Protocol):
    """A store of equally shaped images."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one image: (channels, height, width)."""

    def __len__(self) -> int: ...

    def load(self, indices: np.ndarray) -> Tensor:
        """Return uint8 `[len(indices), *shape]`."""

    def identities(self, indices: np.ndarray) -> np.ndarray:
        """Return an integer per image, by which a resumed run can tell that it is the same one."""

    def picture(self, index: int) -> Picture:
        """Return the image as it is stored, for an encoder to frame in its own way."""


class ArrayImages:
    """Images held in memory as one uint8 array `[images, channels, height, width]`.

    With a `size` they are resized to RGB squares as they are loaded, just as image files are.
    """

    def __init__(self, array: np.ndarray, size: int | None = None) -> None:
        require(size is None or 0 < size <= MAX_SIDE, f"image_size must be from 1 to {MAX_SIDE}, not {size}.")
        self.array, self.size = array, size

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape[1:] if self.size is None else (3, self.size, self.size)

    def __len__(self) -> int:
        return len(self.array)

    def load(self, indices: np.ndarray) -> Tensor:
        if self.size is None:
            return torch.from_numpy(self.array[indices])
        return torch.from_numpy(np.stack([read_picture(self.picture(at), Framing(self.shape)) for at in indices]))

    def identities(self, indices: np.ndarray) -> np.ndarray:
        return indices

    def picture(self, index: int) -> Picture:
        return self.array[index].transpose(1, 2, 0)


class ImageSet(Dataset[Batch]):
    """Some images of a store, with the labels that may be used for them.

    Args:
        images: The store, which several sets can share.
        labels: One row per image of this set.
        indices: Each image's position in the store. By default, the whole store in order.
        provenance: Of this set's images. By default they have nothing to do with each other.
        whole_labels: What it is scored against, if a budget has cut the top levels off `labels`.
    """

    def __init__(
        self,
        images: Images,
        labels: LabelTable,
        indices: np.ndarray | None = None,
        provenance: Provenance | None = None,
        whole_labels: LabelTable | None = None,
    ) -> None:
        self.images = images
        self.labels = labels
        self.whole_labels = labels if whole_labels is None else whole_labels
        self.indices = np.arange(len(images)) if indices is None else indices
        self.provenance = provenance or Provenance.independent(len(labels))
        require(len(self.indices) == len(labels), f"There are {len(self.indices)} images but {len(labels)} labels.")

    @property
    def hierarchy(self) -> Hierarchy:
        return self.labels.hierarchy

    @property
    def keep_ratio(self) -> bool:
        return isinstance(self.images, FileImages) and self.images.keep_ratio

    @property
    def metainfo(self) -> dict[str, Any]:
        """What mmengine hands to metrics as their `dataset_meta`."""
        return {"hierarchy": self.hierarchy, "classes": self.hierarchy.names[-1], "whole_labels": self.whole_labels}

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, plan: BatchPlan) -> Batch:
        indices = self.indices[plan.indices]
        if isinstance(self.images, FileImages) and self.keep_ratio and plan.weights is not None:
            images = self.images.load_shifted(indices, np.random.default_rng((plan.seed, 1)).random(len(indices)))
        else:
            images = self.images.load(indices)
        return Batch(images, torch.from_numpy(self.labels.values[plan.indices]), plan)

    def pictures(self) -> list[Picture]:
        return [self.images.picture(index) for index in self.indices.tolist()]

    def take(self, rows: np.ndarray) -> "ImageSet":
        whole_labels = None if self.whole_labels is self.labels else self.whole_labels.take(rows)
        return ImageSet(
            self.images, self.labels.take(rows), self.indices[rows], self.provenance.take(rows), whole_labels
        )

    def relabel(self, labels: LabelTable, whole_labels: LabelTable | None = None) -> "ImageSet":
        return ImageSet(self.images, labels, self.indices, self.provenance, whole_labels)
