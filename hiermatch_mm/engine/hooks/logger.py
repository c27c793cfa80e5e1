"""Progress in the log, and in TensorBoard or any other visualisation backend."""

import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from mmengine.hooks import LoggerHook
from mmengine.runner import Runner

from hiermatch_mm.errors import require
from hiermatch_mm.progress import announce, progress_bar
from hiermatch_mm.registry import HOOKS
from hiermatch_mm.structures import Batch


@HOOKS.register_module()
class LevelLoggerHook(LoggerHook):
    """Adds to mmengine's lines the first and the last step and the images per second, and shortens validation's.

    With `progress_bar`, the lines go only to the log file, and the console shows how far the run is.
    """

    def __init__(self, interval: int = 100, progress_bar: bool = False, **kwargs: Any) -> None:
        require(interval > 0, f"The logging interval must be at least 1, not {interval}.")
        super().__init__(interval, **{"log_metric_by_epoch": False, **kwargs})
        self.progress_bar = progress_bar
        self._advance: Callable[[int], None] = lambda steps: None
        self._is_training = False

    def before_train(self, runner: Runner) -> None:
        self._is_training = True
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
        if self.progress_bar:
            self._advance = runner.while_training.enter_context(progress_bar("Training", runner.max_iters))
            self._advance(runner.iter)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Batch, outputs: Any = None) -> None:
        self._advance(1)
        if not (steps := runner.train_loop.logged):
            return
        step, hub = runner.iter + 1, runner.message_hub
        if timer := hub.log_scalars.get("train/time"):
            images = len(data_batch.images) * runner.world_size * runner.accumulation
            hub.update_scalar("train/images_per_second", round(images / max(timer.mean(len(steps)), 1e-6)))
        scalars, text = runner.log_processor.get_log_after_iter(runner, batch_idx, "train")
        runner.logger.info(text)
        runner.visualizer.add_scalars(scalars, step=step, file_path=self.json_log_path)
        tenths = [10 * at // runner.max_iters for at in (step - len(steps), step)]
        if self.progress_bar and runner.rank == 0 and not sys.stderr.isatty() and tenths[0] < tenths[1] < 10:
            left = timedelta(seconds=round(hub.get_info("eta", 0)))
            announce(f"Training: {step / runner.max_iters:.0%} done, {left} left.")

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        """Batches of validation get no line."""

    after_test_iter = after_val_iter

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any]) -> None:
        self._report(runner, "val", metrics)

    def after_test_epoch(self, runner: Runner, metrics: dict[str, Any]) -> None:
        self._report(runner, "test", metrics)

    def _report(self, runner: Runner, stage: str, metrics: dict[str, Any]) -> None:
        """Show top-1 for each level, and all other numbers in full."""
        numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
        levels, digits = (runner.data.whole_tree or runner.data.hierarchy).levels, runner.log_processor.num_digits
        shown = [name for name in numbers if name.rpartition("/")[0] not in levels or name.endswith("/top1")]
        text = "  ".join(f"{name}: {numbers[name]:.{digits}f}" for name in shown if name != "images")
        runner.logger.info(f"Iter({stage}) {text}")
        step = (runner.epoch if self.log_metric_by_epoch else runner.iter) if self._is_training else 0
        prefix = f"{stage}/" * runner.log_processor.log_with_hierarchy
        if stage == "val" or prefix:  # else tools would take a test for validation
            scalars = {prefix + name: value for name, value in numbers.items()}
            runner.visualizer.add_scalars(scalars, step=step, file_path=self.json_log_path)
