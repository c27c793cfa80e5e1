"""The record from which a run's report is drawn."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from hiermatch_mm.artifacts.history import append_entry
from hiermatch_mm.engine.losses import means
from hiermatch_mm.registry import HOOKS


@HOOKS.register_module()
class HistoryHook(Hook):
    """Adds each log step's means, and each validation's scores, to `history.jsonl`."""

    _is_recording = False

    def before_train(self, runner: Runner) -> None:
        self._is_recording = runner.rank == 0
        self._add(runner, "start", runner.iter, {})

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if steps := runner.train_loop.logged:
            self._add(
                runner, "train", runner.iter + 1, {"lr": runner.optim_wrapper.param_groups[-1]["lr"], **means(steps)}
            )

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any]) -> None:
        if self._is_recording:
            self._add(runner, "val", runner.iter, metrics)

    def _add(self, runner: Runner, kind: str, step: int, values: dict[str, Any]) -> None:
        if self._is_recording:
            numbers = {name: value for name, value in values.items() if isinstance(value, int | float)}
            append_entry(runner.folder.history, kind, step, numbers)
