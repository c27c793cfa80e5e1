"""What loops, hooks and checkpoints may ask of the runner."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from mmengine.dist import get_world_size
from mmengine.model import is_model_wrapper
from mmengine.runner import Runner

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.datasets import LabelSplit, Splits
from hiermatch_mm.datasets.loader import LoaderSettings


class BaseRunner(Runner):
    """The state that `HierMatchRunner` sets up. Its parts import this class, and so never the runner that builds them.

    Attributes:
        data: The training, validation and test images, with the labels that the run may use.
        folder: The work folder.
        first_files: Checksums of the files that the model's first weights come from.
        compile_cfg: The config's `compile`, which is kept from mmengine.
        accumulation: Batches per optimizer step.
        while_training: Contexts that hooks enter here are left when training ends, however it does.
    """

    device: torch.device
    data: Splits
    label_split: LabelSplit | None
    folder: WorkFolder
    first_files: dict[str, str]
    compile_cfg: Any
    accumulation: int
    while_training: ExitStack
    console: logging.Handler
    _console_level: int

    @property
    def module(self) -> HierMatch:
        """The model without its DDP wrapper."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    @property
    def batch_size(self) -> int:
        """Finest-labelled images per process and batch."""
        return LoaderSettings(**self.cfg.train_dataloader).per_process(get_world_size() * self.accumulation)

    @property
    def global_batch_size(self) -> int:
        return self.batch_size * get_world_size() * self.accumulation

    def quieten(self) -> None:
        """From now on, only warnings reach the console."""
        self._console_level = max(logging.WARNING, self._console_level)
        self.console.setLevel(self._console_level)

    @contextmanager
    def file_log_only(self) -> Iterator[None]:
        self.console.setLevel(max(logging.WARNING, self._console_level))
        try:
            yield
        finally:
            self.console.setLevel(self._console_level)
