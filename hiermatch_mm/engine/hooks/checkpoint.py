"""When checkpoints are written, and which are kept."""

import os
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from hiermatch_mm.artifacts.checkpoint import Checkpoint, DamagedCheckpointError, read_checkpoint
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.engine import distributed
from hiermatch_mm.engine.start import save_settings
from hiermatch_mm.engine.state import capture
from hiermatch_mm.errors import did_you_mean, require
from hiermatch_mm.registry import HOOKS


@HOOKS.register_module()
class SafeCheckpointHook(Hook):
    """Writes `iter_N.pth` regularly, at the end and on a signal, and `best.pth` after validation.

    Args:
        interval: Steps between checkpoints. With -1, only the last step is saved.
        max_keep_ckpts: How many `iter_N.pth` to keep, or -1 for all. Old ones go only once the new
            one is whole.
        save_best: The validation metric that chooses `best.pth`. "auto" is top-1 at the finest
            level that has validation labels. Of equal scores, the later step wins.
    """

    priority = "VERY_LOW"  # after the schedulers have stepped

    def __init__(self, interval: int = 1000, max_keep_ckpts: int = -1, save_best: str = "auto") -> None:
        require(interval > 0 or interval == -1, f"The checkpoint interval must be at least 1, or -1, not {interval}.")
        require(max_keep_ckpts > 0 or max_keep_ckpts == -1, "max_keep_ckpts must be at least 1, or -1 to keep all.")
        self.interval, self.max_keep_ckpts, self.save_best = interval, max_keep_ckpts, save_best
        self._best: dict[str, float] | None = None
        self._saved_step = 0

    def after_resume(self, runner: Runner, checkpoint: Checkpoint, path: Path) -> None:
        if path.resolve().parent == runner.folder.path.resolve():
            self._saved_step = runner.iter
        self._best = distributed.on_main(lambda: self._recover_best(runner, checkpoint, WorkFolder(path.parent)))

    def before_train(self, runner: Runner) -> None:
        distributed.on_main(lambda: save_settings(runner))

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        step = runner.iter + 1
        if step == runner.max_iters or (self.interval > 0 and step % self.interval == 0):
            self._save(runner, step)

    def after_train(self, runner: Runner) -> None:
        self._save(runner, runner.iter)

    def on_stop(self, runner: Runner) -> None:
        self._save(runner, runner.iter)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        name = self.save_best
        if name == "auto":
            name = next((key for key in reversed(metrics) if key.endswith("top1")), "top1")
        require(name in metrics, f"save_best: there is no metric '{name}'. {did_you_mean(name, metrics)}")
        sign = -1 if name.endswith("tree_distance") else 1
        if self._best is None or name not in self._best or sign * metrics[name] >= sign * self._best[name]:
            self._best = metrics

            def write() -> None:
                checkpoint = capture(runner, runner.iter, resumable=False)
                checkpoint["meta"]["val"] = metrics
                runner.folder.save(checkpoint, runner.folder.best)

            distributed.on_main(write)

    def _save(self, runner: Runner, step: int) -> None:
        if step == self._saved_step:
            return
        runner.train_loop.meter.check()
        folder = runner.folder

        def write() -> None:
            folder.save(capture(runner, step, resumable=True), folder.step(step))
            folder.output(folder.pointer).write(os.fsencode(folder.step(step).resolve()))
            if self.max_keep_ckpts > 0:
                for old in [saved for saved in folder.steps() if saved <= step][: -self.max_keep_ckpts]:
                    folder.output(folder.step(old)).remove()

        distributed.on_main(write)
        self._saved_step = step
        runner.logger.info(f"Saved {folder.step(step)}")

    @staticmethod
    def _recover_best(runner: Runner, resumed: Checkpoint, origin: WorkFolder) -> dict[str, float] | None:
        """Take the best score from `best.pth` itself, which can be newer than the resumed step."""
        if not origin.best.exists():
            return None
        try:
            best = read_checkpoint(origin.best)
        except DamagedCheckpointError as error:
            runner.logger.warning(f"{error} The next validation will set it aside.")
            return None
        if origin.path.resolve() != runner.folder.path.resolve():
            if best["meta"]["labels"] != resumed["meta"]["labels"] or best["meta"]["iter"] > runner.iter:
                return None
            runner.folder.save(best, runner.folder.best)
        return best["meta"]["val"]
