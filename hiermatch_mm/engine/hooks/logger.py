"""Progress in the log, and in TensorBoard or any other visualisation backend."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from hiermatch_mm.algorithms.base import is_loss
from hiermatch_mm.artifacts.history import append_entry
from hiermatch_mm.errors import require
from hiermatch_mm.progress import announce, progress_bar
from hiermatch_mm.registry import HOOKS
from hiermatch_mm.structures import Batch


@HOOKS.register_module()
class LevelLoggerHook(Hook):
    """Logs each level's terms, images per second and time left, as means over `interval` steps.

    With `progress_bar`, those lines go only to the log file, and the console shows how far the run is.
    """

    priority = "BELOW_NORMAL"

    def __init__(self, interval: int = 100, progress_bar: bool = False) -> None:
        require(interval > 0, f"The logging interval must be at least 1, not {interval}.")
        self.interval, self.progress_bar = interval, progress_bar
        self._advance: Callable[[int], None] = lambda steps: None
        self._start = self._last = (0, 0.0)  # a step, and the time when it ended

    def before_train(self, runner: Runner) -> None:
        if runner.rank == 0:
            append_entry(runner.folder.history, "start", runner.iter, {})
        if self.progress_bar:
            runner.quieten()
        for notice in runner.data.notices:
            runner.logger.warning(notice)
        train, hierarchy = runner.data.train, runner.data.hierarchy
        levels = zip(hierarchy.levels, hierarchy.sizes, train.labels.counts, strict=True)
        runner.logger.info(
            f"Training on {len(train):,} images, in {runner.folder.path}. "
            + "; ".join(f"{level}: {classes:,} classes, {labels:,} labels" for level, classes, labels in levels)
        )
        total, planned = runner.global_batch_size, runner.cfg.train_dataloader.get("global_batch_size")
        runner.logger.info(
            f"The global batch is {total} finest-labelled images: {runner.batch_size} in each of {runner.world_size} "
            f"process(es), accumulated over {runner.accumulation} batch(es)."
            + (f" This is not the config's global batch of {planned}." if planned not in (None, total) else "")
        )
        self._start = self._last = (runner.iter, time.perf_counter())
        if self.progress_bar:
            self._advance = runner.while_training.enter_context(progress_bar("Training", runner.max_iters))
            self._advance(runner.iter)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Batch, outputs: Any = None) -> None:
        step = runner.iter + 1
        self._advance(1)
        if step % self.interval and step not in (self._start[0] + 1, runner.max_iters):
            return
        terms = runner.train_loop.meter.means()
        now = time.perf_counter()
        seconds = (now - self._last[1]) / (step - self._last[0])
        left = (now - self._start[1]) / (step - self._start[0]) * (runner.max_iters - step)
        tenths = [10 * at // runner.max_iters for at in (self._last[0], step)]
        if self.progress_bar and runner.rank == 0 and not sys.stderr.isatty() and tenths[0] < tenths[1] < 10:
            announce(f"Training: {step / runner.max_iters:.0%} done, {timedelta(seconds=round(left))} left.")
        self._last = (step, now)
        scalars = {
            "lr": runner.optim_wrapper.param_groups[-1]["lr"],
            "time": seconds,
            "images_per_second": len(data_batch.images) * runner.world_size * runner.accumulation / seconds,
            "loss": sum(value for (_, name), value in terms.items() if is_loss(name)),
        }
        text = (
            f"Iter(train) [{step:>{len(str(runner.max_iters))}}/{runner.max_iters}]  lr: {scalars['lr']:.2e}  "
            f"eta: {timedelta(seconds=round(left))}  images/s: {scalars['images_per_second']:.0f}  "
        )
        if runner.device.type == "cuda":
            text += f"memory: {torch.cuda.max_memory_allocated() >> 20} MB  "
        by_level = {f"{level}/{name}": value for (level, name), value in terms.items()}
        text += "  ".join(f"{name}: {value:.3f}" for name, value in {"loss": scalars["loss"], **by_level}.items())
        self._report(runner, "train", text, scalars | by_level, step)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        self._report(runner, "val", f"Iter(val) {_format(metrics)}", metrics, runner.iter if self._last[1] else 0)

    def after_test_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        self._report(runner, "test", f"Iter(test) {_format(metrics)}", metrics, self._last[0])

    def _report(self, runner: Runner, stage: str, text: str, scalars: dict[str, float], step: int) -> None:
        runner.logger.info(text)
        if runner.rank == 0 and self._last[1] and stage != "test":
            append_entry(runner.folder.history, stage, step, scalars)
        runner.visualizer.add_scalars({f"{stage}/{name}": value for name, value in scalars.items()}, step=step)


def _format(metrics: dict[str, float]) -> str:
    """Show the finest level in full, and top-1 for each level."""
    shown = {name: value for name, value in metrics.items() if "/" not in name or name.endswith("/top1")}
    return "  ".join(f"{name}: {value:.2f}" for name, value in shown.items() if name != "images")
