"""Samplers that yield whole batches, as a pure function of seed, step and rank."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np
from mmengine.dist import get_rank, get_world_size
from mmengine.logging import MessageHub
from torch.utils.data import Sampler

from hiermatch_mm.datasets.image_set import ImageSet
from hiermatch_mm.errors import require
from hiermatch_mm.registry import DATA_SAMPLERS
from hiermatch_mm.structures import UNKNOWN, BatchPlan


class _Stream:
    """An endless run of shuffled passes over a pool, which can be read at any position."""

    def __init__(self, pool: np.ndarray, rows: int, seed: tuple[int, ...]) -> None:
        self.pool = pool
        self.rows = rows if len(pool) else 0
        self._seed = seed
        self._pass = -1
        self._order = pool

    def draw(self, number: int) -> np.ndarray:
        """Return the `number`th run of `rows` images."""
        parts = [self.pool[:0]]
        position, end = number * self.rows, (number + 1) * self.rows
        while position < end:
            current, offset = divmod(position, len(self.pool))
            if current != self._pass:
                self._pass, self._order = current, np.random.default_rng((*self._seed, current)).permutation(self.pool)
            parts.append(self._order[offset : offset + end - position])
            position += len(parts[-1])
        return np.concatenate(parts)


@DATA_SAMPLERS.register_module()
class HierarchicalSampler(Sampler[BatchPlan]):
    """Draws labelled and unlabelled rows, weighted so that each level's loss is unbiased.

    At level l, the labelled rows' weighted sum estimates the mean over X(l), and the unlabelled
    rows' the mean over U(l). An empty pool gives no rows.

    Args:
        dataset: The training images.
        batch_size: B, the number of finest-labelled rows per process.
        unlabelled_ratio: mu, unlabelled rows per finest-labelled row.
        unlabelled_from: The share of the run that has no unlabelled rows, while pseudo-labels are still poor.
        unlabelled_stages: Over the rest of the run, they grow to mu * B in this many equal stages.
            Each row has its weight in the full batch, so the unsupervised loss grows with them.
        per_level: Draw B and mu * B rows for each level, as Algorithm 1 does. By default all
            levels share B fine rows, up to B coarse-only rows and mu * B rows from U(finest).
        balance: Lifts rare classes. A finest-labelled image is drawn (largest class / its class)
            to this power times as often, rounded down. At 0.5, only classes at least four times
            smaller than the largest are affected. 0 gives the plain mean over X(l).

    Attributes:
        batches: The numbers of the batches to yield, which `StepLoop` sets, with the `accumulation` of batches
            per step. Under mmengine's own loop it starts from 0, and takes the run's length from the message hub.
    """

    def __init__(
        self,
        dataset: ImageSet,
        batch_size: int,
        unlabelled_ratio: float = 1,
        unlabelled_from: float = 0.0,
        per_level: bool = False,
        balance: float = 0.0,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        unlabelled_stages: int = 1,
    ) -> None:
        require(unlabelled_ratio >= 0, f"unlabelled_ratio cannot be negative, got {unlabelled_ratio}.")
        require(0 <= balance <= 1, f"The sampler's balance must be from 0 to 1, not {balance}.")
        require(0 <= unlabelled_from < 1, f"unlabelled_from is a share of the run, below 1, not {unlabelled_from}.")
        require(unlabelled_stages > 0, f"unlabelled_stages must be at least 1, not {unlabelled_stages}.")
        self.unlabelled_from, self.unlabelled_stages = unlabelled_from, unlabelled_stages
        labels = dataset.labels
        require(labels.counts[0] > 0, "No training image has a label.")
        self.seed, (self.rank, self.world_size) = seed, _place(rank, world_size)
        self.batches: range | None = None
        self.accumulation = 1
        self._epoch = math.ceil((labels.counts[-1] or labels.counts[0]) / (batch_size * self.world_size))
        self._known = labels.values != UNKNOWN
        depth = labels.hierarchy.depth
        unlabelled_rows = math.ceil(unlabelled_ratio * batch_size)

        # Each entry: a pool, the rows to draw from it, and the levels that those rows count at.
        if per_level:
            only = np.eye(depth)
            labelled = [(labels.labelled(level), batch_size, only[level]) for level in range(depth)]
            unlabelled = [(labels.unlabelled(level), unlabelled_rows, only[level]) for level in range(depth)]
        else:
            every = np.ones(depth)
            coarse = np.flatnonzero(self._known[:, 0] & ~self._known[:, -1])
            coarse_rows = min(batch_size, math.ceil(len(coarse) / self.world_size))
            labelled = [(labels.labelled(-1), batch_size, every), (coarse, coarse_rows, every)]
            unlabelled = [(labels.unlabelled(-1), unlabelled_rows, every)]

        fine = labels.labelled(-1)
        class_sizes = np.bincount(labels.values[fine, -1])[labels.values[fine, -1]]
        repeats = np.ones(len(labels), dtype=np.int64)
        repeats[fine] = (class_sizes.max(initial=1) / class_sizes) ** balance

        self._streams: list[_Stream] = []
        scales = []
        known = np.array(labels.counts)
        for entries, level_sizes in ((labelled, known), (unlabelled, len(labels) - known)):
            for pool, rows, levels in entries:
                stream = _Stream(pool.repeat(repeats[pool]), rows, (seed, 1 + len(self._streams)))
                self._streams.append(stream)
                scale = levels * len(pool) / (np.maximum(level_sizes, 1) * max(rows, 1))
                scales.append(np.tile(scale, (stream.rows, 1)))
        self._scales = np.concatenate(scales).astype(np.float32)

        rows_of = [stream.rows for stream in self._streams]
        first, second = rows_of[: len(labelled)], rows_of[len(labelled) :]
        self.groups = tuple(zip(first, second, strict=True)) if per_level else ((sum(first), sum(second)),)
        self._num_coarse = 0 if per_level else first[1]
        self._is_labelled = (np.arange(sum(rows_of)) < sum(first))[:, None]

    def plan(self, batch: int) -> BatchPlan:
        """Return this rank's rows of the batch with that number."""
        number = batch * self.world_size + self.rank
        indices = np.concatenate([stream.draw(number) for stream in self._streams])
        weights = self._scales * (self._known[indices] == self._is_labelled)
        seed = int(np.random.SeedSequence((self.seed, 0, number)).generate_state(1, np.uint64)[0])
        total = self.batches.stop if self.batches is not None else _max_iters()
        stage, step = self._stage(batch, total), batch // self.accumulation
        groups = tuple((labelled, math.ceil(rows * stage / self.unlabelled_stages)) for labelled, rows in self.groups)
        kept = self._is_labelled[:, 0].copy()
        kept[~kept] = np.concatenate(
            [np.arange(full[1]) < now[1] for full, now in zip(self.groups, groups, strict=True)]
        )
        return BatchPlan(
            indices[kept], weights[kept], groups, seed, self._num_coarse, step, step * self.accumulation / max(total, 1)
        )

    def _stage(self, batch: int, stop: int) -> int:
        """0 before the unlabelled rows join, and `unlabelled_stages` once all have."""
        start = self.unlabelled_from * stop
        if batch >= stop:
            return self.unlabelled_stages
        return 0 if batch < start else 1 + int(self.unlabelled_stages * (batch - start) / (stop - start))

    def set_epoch(self, epoch: int) -> None:
        """mmengine's hook looks for this. A batch depends on its number alone."""

    def __iter__(self) -> Iterator[BatchPlan]:
        return map(self.plan, count() if self.batches is None else self.batches)

    def __len__(self) -> int:
        """The steps of one epoch. Iterating does not end there."""
        return math.ceil(self._epoch / self.accumulation)


def _max_iters() -> int:
    return MessageHub.get_current_instance().get_info("max_iters", 0)


def _place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    return get_rank() if rank is None else rank, get_world_size() if world_size is None else world_size


@DATA_SAMPLERS.register_module()
class EvalSampler(Sampler[BatchPlan]):
    """Deals consecutive batches out to the ranks, so that every image is seen exactly once."""

    def __init__(
        self,
        dataset: ImageSet,
        batch_size: int,
        rank: int | None = None,
        world_size: int | None = None,
        seed: int | None = None,
    ) -> None:
        """mmengine gives every sampler a `seed`, which this one has no use for."""
        rank, world_size = _place(rank, world_size)
        self._size = len(dataset)
        self._batch_size = batch_size
        self._starts = range(rank * batch_size, len(dataset), world_size * batch_size)

    def __iter__(self) -> Iterator[BatchPlan]:
        return (BatchPlan(np.arange(start, min(start + self._batch_size, self._size))) for start in self._starts)

    def __len__(self) -> int:
        return len(self._starts)
