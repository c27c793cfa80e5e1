"""Data loaders whose samplers and datasets deal in whole batches."""

import signal
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.dist import get_dist_info
from torch.utils.data import DataLoader, Dataset

from hiermatch_mm.datasets.image_set import ImageSet
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.registry import DATA_SAMPLERS
from hiermatch_mm.structures import Batch, BatchPlan


@dataclass(frozen=True)
class LoaderSettings:
    """A config's `train_dataloader`, `val_dataloader` or `test_dataloader`.

    Attributes:
        batch_size: Images per process; in training, the finest-labelled ones.
        global_batch_size: The same per optimizer step over all processes. Used if `batch_size` is None.
        sampler: `HierarchicalSampler` in training and `EvalSampler` otherwise, by default.
        num_workers: Processes that decode images. Data held in memory needs none.
        prefetch_factor: Batches that each worker loads ahead.
    """

    batch_size: int | None = None
    global_batch_size: int | None = None
    sampler: dict[str, Any] | None = None
    num_workers: int = 0
    prefetch_factor: int = 2

    def __post_init__(self) -> None:
        sizes = [size for size in (self.batch_size, self.global_batch_size) if size is not None]
        require(
            sizes and min(sizes) > 0, f"A dataloader's batch_size must be at least 1, not {min(sizes, default=None)}."
        )
        require(self.num_workers >= 0 and self.prefetch_factor > 0, "num_workers starts at 0, prefetch_factor at 1.")

    def per_process(self, shares: int) -> int:
        """The batch size when a step is made of `shares` batches: processes times accumulation."""
        if self.batch_size is not None:
            return self.batch_size
        size, rest = divmod(self.global_batch_size or 0, shares)
        require(
            rest == 0,
            f"A global batch of {self.global_batch_size} cannot be cut into {shares} equal parts (processes times "
            f"accumulation). Set train_dataloader.batch_size, for instance to {size + 1}.",
        )
        return size


class _ErrorsAsValues(Dataset[Batch | HierMatchError]):
    """An error raised in a worker would arrive with the worker's traceback in its message."""

    def __init__(self, images: ImageSet) -> None:
        self.images = images
        self.metainfo = images.metainfo

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, plan: BatchPlan) -> Batch | HierMatchError:
        try:
            return self.images[plan]
        except HierMatchError as error:
            return error


def _ignore_signals(worker: int) -> None:
    """Terminals and Slurm signal every process, but the main one needs its workers until it has saved."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


class BatchLoader(DataLoader[Any]):
    """Loads the batches that a sampler plans. `sampler_args` are defaults for the sampler's config."""

    def __init__(
        self, images: ImageSet, settings: LoaderSettings, sampler_args: dict[str, Any], pin_memory: bool
    ) -> None:
        rank, world_size = get_dist_info()
        defaults = {"dataset": images, "rank": rank, "world_size": world_size, **sampler_args}
        super().__init__(
            _ErrorsAsValues(images),
            batch_size=None,
            sampler=DATA_SAMPLERS.build(settings.sampler or {}, default_args=defaults),
            num_workers=settings.num_workers,
            prefetch_factor=settings.prefetch_factor if settings.num_workers else None,
            pin_memory=pin_memory,
            worker_init_fn=_ignore_signals,
            generator=torch.Generator(),  # or starting a pass would use up a global random number
        )

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        batches = super().__iter__()
        try:
            for batch in batches:
                if isinstance(batch, HierMatchError):
                    raise batch
                yield batch
        finally:
            if self.num_workers:  # they ignore the SIGTERM that would end them at exit
                batches._shutdown_workers()  # type: ignore[attr-defined]
