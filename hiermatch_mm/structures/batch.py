"""A batch at its three stages: planned, loaded, and turned into views."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # labels are read without torch
    from torch import Tensor


@dataclass(frozen=True)
class BatchPlan:
    """The rows that a sampler chose. Labelled rows come first.

    Attributes:
        indices: `[rows]` positions in the dataset.
        weights: `[rows, levels]` loss weights: supervised for labelled rows, unsupervised for
            the others. None in evaluation.
        groups: The (labelled, unlabelled) row counts of each group that may be mixed: one group
            for a shared batch, one per level for Algorithm 1. Both parts follow this order.
        seed: Seeds every random draw made for this batch.
        num_coarse: How many of the labelled rows, at their end, are shared by all levels but
            labelled only at coarser ones.
        step: The optimizer steps that are done, and `progress` their share of the run's.
    """

    indices: np.ndarray
    weights: np.ndarray | None = None
    groups: tuple[tuple[int, int], ...] = ()
    seed: int = 0
    num_coarse: int = 0
    step: int = 0
    progress: float = 0.0

    @property
    def num_labelled(self) -> int:
        return sum(labelled for labelled, _ in self.groups)


@dataclass(frozen=True)
class Batch:
    """Loaded rows.

    Attributes:
        images: uint8 `[rows, channels, height, width]`.
        labels: `[rows, levels]` class indices, -1 where unknown.
        plan: What the sampler asked for.
    """

    images: Tensor
    labels: Tensor
    plan: BatchPlan

    def pin_memory(self) -> Batch:
        """Called by a DataLoader that has `pin_memory` set."""
        images = self.images.pin_memory() if self.images.is_cpu else self.images
        return Batch(images, self.labels.pin_memory(), self.plan)


@dataclass(frozen=True)
class Rows:
    """The labelled or the unlabelled part of a batch, on the model's device.

    Attributes:
        views: One normalised `[rows, channels, height, width]` tensor for each view that the
            algorithm declared, in its order.
        labels: `[rows, levels]`. "Unlabelled" rows may be known at coarse levels.
        weights: `[rows, levels]`. A level's loss is the sum of weight times row loss.
        indices: `[rows]`: each image's position in the training set.
    """

    views: tuple[Tensor, ...]
    labels: Tensor
    weights: Tensor
    indices: Tensor

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class ViewBatch:
    """What an algorithm receives. `rng` is for its own random draws; `BatchPlan` explains the rest."""

    labelled: Rows
    unlabelled: Rows
    groups: tuple[tuple[int, int], ...]
    num_coarse: int = 0
    progress: float = 0.0
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    step: int = 0
