"""mmpretrain's datasets, placed in a class tree."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hiermatch_mm.datasets.image_set import ArrayImages, ImageSet
from hiermatch_mm.datasets.photos import Photos
from hiermatch_mm.errors import blame, require
from hiermatch_mm.labels.catalogue import Catalogue
from hiermatch_mm.labels.records import Record, Records
from hiermatch_mm.registry import DATASETS


@DATASETS.register_module()
class MMPretrainDataset(Photos):
    """Takes the images and flat classes of datasets such as `CustomDataset`, `ImageNet`, `CIFAR10` and `MNIST`.

    Args:
        train: A dataset's config without its pipeline, and likewise `val`, `test` and `unlabelled`.
        taxonomy: A table of all classes. A dataset's class may be of any level of it. Without one, there is one level.
        names: Whether the taxonomy has the datasets' class names, or their folders' names, such as ImageNet's ids.
        find_groups: As for `Photos`, but off, so that a benchmark keeps its images and splits.
        image_size: As for `Photos`, and likewise `keep_ratio`. Images in memory keep their size by default.
    """

    def __init__(
        self,
        train: dict[str, Any],
        taxonomy: str | None = None,
        val: dict[str, Any] | None = None,
        test: dict[str, Any] | None = None,
        unlabelled: dict[str, Any] | None = None,
        names: Literal["classes", "folders"] = "classes",
        levels: Sequence[str] | None = None,
        image_size: int | None = None,
        skip_bad_images: bool = False,
        find_groups: bool = False,
        keep_ratio: bool = False,
    ) -> None:
        parts = {"train": train, "val": val, "test": test, "unlabelled": unlabelled}
        self._in_memory, self._given_size = dict[str, np.ndarray](), image_size
        sources: list[Any] = [_records(name, part, names, self._in_memory) for name, part in parts.items() if part]
        others: dict[str, Any] = {"image_size": image_size, "skip_bad_images": skip_bad_images}
        super().__init__(
            sources, taxonomy=taxonomy, levels=levels, find_groups=find_groups, keep_ratio=keep_ratio, **others
        )

    def _open(self) -> tuple[Catalogue, ImageSet]:
        if not self._in_memory:
            return super()._open()
        catalogue = self.catalogue
        catalogue.problems.raise_errors()
        arrays = [self._in_memory.get(os.path.basename(image), np.empty(0)) for image in catalogue.images]
        require(len({array.shape for array in arrays}) == 1, "Images must all be files, or all arrays of one shape.")
        require(not (self.keep_ratio or self.find_groups), "dataset.keep_ratio and find_groups are for image files.")
        images = ArrayImages(np.stack(arrays).transpose(0, 3, 1, 2), self._given_size)
        return catalogue, ImageSet(images, catalogue.labels)


def _records(name: str, settings: dict[str, Any], names: str, in_memory: dict[str, np.ndarray]) -> Records:
    """An image that the dataset holds itself is put in `in_memory`, under a made-up file name."""
    from mmpretrain.registry import DATASETS as THEIRS

    where = f"dataset.{name}"
    require(not settings.get("pipeline"), f"{where}.pipeline is not run. Put its transforms in data_preprocessor.")
    with blame(where, RuntimeError):
        dataset = THEIRS.build({**settings, "_scope_": "mmpretrain"})
        entries = [dataset.get_data_info(at) for at in range(len(dataset))]
    classes, rows = dataset.metainfo.get("classes"), list[Record]()
    for number, entry in enumerate(entries, start=1):
        if "img_path" not in entry:
            require(names == "classes", f"{where} holds its images in memory, so they have no folders' names.")
            entry["img_path"] = f"{name}-{number:09}.png"
            in_memory[entry["img_path"]] = np.atleast_3d(entry["img"])
        path, index = os.path.abspath(entry["img_path"]), -1 if name == "unlabelled" else entry.get("gt_label", -1)
        require(not isinstance(index, list | tuple), f"{where} has several labels for an image.")
        require(not classes or index < len(classes), f"{where}: {path} has the class {index}, which has no name.")
        label = Path(path).parent.name if names == "folders" else str(classes[index] if classes else index)
        rows.append((number, path, (label,) if index >= 0 else (), "train" if name == "unlabelled" else name))
    if classes and names == "classes":
        twice = (
            sorted({label for label in classes if classes.count(label) > 1}) if len(set(classes)) < len(classes) else []
        )
        require(not twice, f"{where} has two classes named {twice[:1]}. Set names='folders', or give it other classes.")
    return Records(Path(where), rows, None, unit="image", any_level=True)
