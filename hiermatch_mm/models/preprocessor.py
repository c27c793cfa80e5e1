"""Moves a batch to the device and turns it into normalised views."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from hiermatch_mm.augment import Transform
from hiermatch_mm.augment.per_image import build_pipeline
from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Batch, Rows, ViewBatch

Pipeline = Sequence[dict[str, Any]]


@MODELS.register_module()
class ViewPreprocessor(BaseDataPreprocessor):
    """Makes the views that an algorithm declares.

    Args:
        mean: Per channel, from 0 to 255. By default, what loaded or pretrained weights were trained
            with, or else `dataset_mean`, or else 127.5.
        std: Likewise, or else `dataset_std`, or else 64.
        weak: The transforms of a "weak" view.
        strong: What a "strong" view adds to a weak view of its own.
        test: The transforms for validation, testing and prediction. Each list may mix ours with per-image
            transforms of mmcv, mmpretrain and torchvision.
    """

    mean: Tensor
    scale: Tensor

    def __init__(
        self,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        weak: Pipeline = (),
        strong: Pipeline = (),
        test: Pipeline = (),
        dataset_mean: Sequence[float] | None = None,
        dataset_std: Sequence[float] | None = None,
    ) -> None:
        super().__init__(non_blocking=True)
        self._given = (mean, std)
        self.knows_dataset = bool(dataset_mean or dataset_std)
        self.set_default_statistics(dataset_mean or (127.5,), dataset_std or (64.0,))
        self.pipelines: dict[str, list[Transform]] = {"weak": build_pipeline(weak), "test": build_pipeline(test)}
        self.pipelines["strong"] = self.pipelines["weak"] + build_pipeline(strong)
        self.labelled_views: Sequence[str] = ("weak",)
        self.unlabelled_views: Sequence[str] = ()

    def set_default_statistics(self, mean: Sequence[float], std: Sequence[float]) -> None:
        """Normalise with these wherever the config gave no values."""
        mean, std = self._given[0] or mean, self._given[1] or std
        require(min(std) > 0, f"data_preprocessor.std must be above 0, not {std}.")
        self.statistics = {"mean": list(mean), "std": list(std)}
        centre, spread = (torch.tensor(values, device=self.device).float().view(-1, 1, 1) for values in (mean, std))
        self.register_buffer("mean", centre, persistent=False)
        self.register_buffer("scale", 1 / spread, persistent=False)

    def forward(self, data: Batch, training: bool = False) -> dict[str, Any]:
        images = data.images.to(self.device, non_blocking=True)
        with torch.autocast(self.device.type, enabled=False):  # float16 cannot place the pixels of a large image
            return {"inputs": self._views(images, data) if training else self.for_test(images)}

    def _views(self, images: Tensor, data: Batch) -> ViewBatch:
        plan = data.plan
        rng = np.random.default_rng(plan.seed)
        labels = data.labels.to(self.device, non_blocking=True)
        weights, indices = (
            torch.from_numpy(part).to(self.device, non_blocking=True) for part in (plan.weights, plan.indices)
        )

        # Every view starts as a weak one. Making them together saves many small operations.
        sources = [images[: plan.num_labelled]] * len(self.labelled_views)
        sources += [images[plan.num_labelled :]] * len(self.unlabelled_views)
        weak = iter(self.augment(torch.cat(sources), "weak", rng).split([len(source) for source in sources]))

        def rows(span: slice, names: Sequence[str]) -> Rows:
            done = len(self.pipelines["weak"])
            views = tuple(self.normalise(self.augment(next(weak), name, rng, done)) for name in names)
            return Rows(views, labels[span], weights[span], indices[span])

        labelled = rows(slice(plan.num_labelled), self.labelled_views)
        unlabelled = rows(slice(plan.num_labelled, None), self.unlabelled_views)
        return ViewBatch(labelled, unlabelled, plan.groups, plan.num_coarse, plan.progress, rng, plan.step)

    def try_views(self, image_shape: Sequence[int]) -> None:
        """Refuse views that the algorithm cannot get, or that could not share a batch."""
        images, rng = torch.zeros(2, *image_shape, dtype=torch.uint8), np.random.default_rng(0)
        names = sorted({*self.labelled_views, *self.unlabelled_views})
        for name in names:
            require(name in ("weak", "strong"), f"The algorithm asks for a '{name}' view. There are weak and strong.")
        sizes = {" x ".join(map(str, self.augment(images, name, rng).shape[:1:-1])) for name in names}
        require(len(sizes) < 2, f"Weak and strong views must have one size, and are {' and '.join(sorted(sizes))}.")

    def for_test(self, images: Tensor) -> Tensor:
        return self.normalise(self.augment(images, "test", np.random.default_rng(0)))

    def augment(self, images: Tensor, view: str, rng: np.random.Generator, start: int = 0) -> Tensor:
        """Apply a view's transforms, from the one at `start` on."""
        for transform in self.pipelines[view][start:]:
            images = transform(images, rng)
        return images

    def normalise(self, images: Tensor) -> Tensor:
        """Return float32 in the channels-last format."""
        channels = images.shape[1]
        for name, values in self.statistics.items():
            require(len(values) in (1, channels), f"{name} has {len(values)} channels, and the images {channels}.")
        return images.float().sub_(self.mean).mul_(self.scale).to(memory_format=torch.channels_last)
