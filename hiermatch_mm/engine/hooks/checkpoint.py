"""When checkpoints are written, and which are kept."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from hiermatch_mm.artifacts.checkpoint import Checkpoint, DamagedCheckpointError, read_checkpoint, serialise
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.engine import distributed
from hiermatch_mm.engine.start import save_settings
from hiermatch_mm.engine.state import capture
from hiermatch_mm.errors import blame, did_you_mean, require
from hiermatch_mm.registry import HOOKS

Metrics = dict[str, Any]


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """Writes `iter_N.pth` regularly, at the end and on a signal, and `best.pth` after validation.

    Files are plain data and appear whole. It also takes the other arguments of mmengine's hook.

    Args:
        interval: Steps between checkpoints, or epochs with `by_epoch`. With -1, only the last step is saved.
        max_keep_ckpts: How many `iter_N.pth` to keep, or -1 for all. Old ones go only once the new
            one is whole.
        save_best: The validation metric that chooses `best.pth`, or a list whose first one does. "auto" is top-1
            at the finest level that has validation labels. Of equal scores, the later step wins.
    """

    names_best = False
    """Also keep `best_<metric>_iter_N.pth` for each of `save_best`."""

    def __init__(
        self,
        interval: int = 1000,
        max_keep_ckpts: int = -1,
        save_best: str | Sequence[str] | None = "auto",
        by_epoch: bool = False,
        **kwargs: Any,
    ) -> None:
        require(interval > 0 or interval == -1, f"The checkpoint interval must be at least 1, or -1, not {interval}.")
        require(max_keep_ckpts > 0 or max_keep_ckpts == -1, "max_keep_ckpts must be at least 1, or -1 to keep all.")
        is_local = not (
            kwargs.get("backend_args") or kwargs.get("file_client_args") or "://" in str(kwargs.get("out_dir"))
        )
        require(is_local, "Checkpoints must go to a local folder, where they can be renamed into place once whole.")
        names = [save_best] if isinstance(save_best, str) else list(save_best or ())
        less = kwargs.get("less_keys") or ("loss", "tree_distance", "inconsistency")
        less = [less] if isinstance(less, str) else less
        rule = kwargs.pop("rule", None) or ["less" if any(key in name for key in less) else "greater" for name in names]
        with blame("The checkpoint hook"):
            settings = {"save_best": names or None, "rule": rule or None, "max_keep_ckpts": max_keep_ckpts}
            super().__init__(interval, by_epoch, **settings, **kwargs)
        self._wanted = list(zip(names, self.rules, strict=True)) if names else []
        self._best: dict[Path, Metrics] = {}
        self._saved_step = 0

    def after_resume(self, runner: Runner, checkpoint: Checkpoint, path: Path) -> None:
        is_own = path.resolve().parent == runner.folder.checkpoints.resolve()
        self._saved_step = runner.iter if is_own else 0
        origin = runner.folder if is_own else WorkFolder(path.parent)
        self._best = distributed.on_main(lambda: _recover_best(runner, checkpoint, origin))

    def before_train(self, runner: Runner) -> None:
        distributed.on_main(lambda: save_settings(runner))

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        step, unit = runner.iter + 1, runner.train_loop.epoch_length if self.by_epoch else 1
        since = step - self.save_begin * unit
        if (self.interval > 0 and since >= 0 and since % (self.interval * unit) == 0) or (
            step == runner.max_iters and self.save_last
        ):
            self._save(runner, step, self.save_optimizer)

    def after_train_epoch(self, runner: Runner) -> None:
        """An epoch's last step has been seen to."""

    def after_train(self, runner: Runner) -> None:
        if self.save_last or runner.val_loop is None:  # then the last step is what gets tested
            self._save(runner, runner.iter, self.save_optimizer)
        if self.published_keys:
            distributed.on_main(lambda: self._publish(runner))

    def on_stop(self, runner: Runner) -> None:
        if not self.save_optimizer:  # a file of this step could not be resumed
            self._saved_step = 0
        self._save(runner, runner.iter, resumable=True)

    def after_val_epoch(self, runner: Runner, metrics: Metrics) -> None:
        folder = runner.folder
        for number, (name, rule) in enumerate(self._wanted or [("auto", "greater")]):
            if name == "auto":
                scores = [key for key, value in metrics.items() if isinstance(value, float)]
                name = next((key for key in reversed(scores) if key.endswith("top1")), next(iter(scores), ""))
            known = not name or isinstance(metrics.get(name), int | float)
            require(known, f"save_best: there is no metric '{name}'. {did_you_mean(name, metrics)}")
            if number == 0 and _is_as_good(metrics, self._best.get(folder.best), name, rule):
                self._save_best(runner, metrics, folder.best)
            if self.names_best and self._wanted:
                stem = f"best_{name.replace('/', '_')}_iter_"
                earlier = [path for path in self._best if path.name.startswith(stem)]
                if all(_is_as_good(metrics, self._best[path], name, rule) for path in earlier):
                    self._save_best(runner, metrics, folder.checkpoints / f"{stem}{runner.iter}.pth", earlier)

    def _save_best(self, runner: Runner, metrics: Metrics, path: Path, replaced: Sequence[Path] = ()) -> None:
        def write() -> None:
            checkpoint = capture(runner, runner.iter, resumable=False)
            checkpoint["meta"]["val"] = metrics
            runner.folder.save(checkpoint, path)
            for old in set(replaced) - {path}:
                runner.folder.output(old).remove()

        distributed.on_main(write)
        self._best = {other: found for other, found in self._best.items() if other not in replaced} | {path: metrics}

    def _save(self, runner: Runner, step: int, resumable: bool) -> None:
        if step == self._saved_step:
            return
        runner.train_loop.meter.check()
        folder = runner.folder

        def write() -> None:
            folder.save(capture(runner, step, resumable), folder.step(step))
            folder.output(folder.pointer).write(os.fsencode(folder.step(step).resolve()))
            if self.max_keep_ckpts > 0:
                for old in [saved for saved in folder.steps() if saved <= step][: -self.max_keep_ckpts]:
                    folder.output(folder.step(old)).remove()

        distributed.on_main(write)
        self._saved_step, self.last_ckpt = step, str(folder.step(step))
        runner.message_hub.update_info("last_ckpt", self.last_ckpt)
        runner.logger.info(f"Saved {folder.step(step)}")

    def _publish(self, runner: Runner) -> None:
        for path in (*self._best, *filter(Path.exists, [runner.folder.step(runner.iter)])):
            content = serialise(
                {key: part for key, part in read_checkpoint(path).items() if key in self.published_keys}
            )
            runner.folder.output(path.with_stem(f"{path.stem}-{hashlib.sha256(content).hexdigest()[:8]}")).write(
                content
            )


class NamedCheckpointHook(SafeCheckpointHook):
    """What a config gets for `CheckpointHook`: ours, with mmengine's defaults and its files for the best scores."""

    names_best = True

    def __init__(self, interval: int = -1, by_epoch: bool = True, save_best: Any = None, **kwargs: Any) -> None:
        super().__init__(interval, by_epoch=by_epoch, save_best=save_best, **kwargs)


def _is_as_good(metrics: Metrics, best: Metrics | None, name: str, rule: str) -> bool:
    if best is None or name not in best:
        return True
    return metrics[name] <= best[name] if rule == "less" else metrics[name] >= best[name]


def _recover_best(runner: Runner, resumed: Checkpoint, origin: WorkFolder) -> dict[Path, Metrics]:
    """Take the best scores from their files, which can be newer than the resumed step."""
    found, is_own = {}, origin.path.resolve() == runner.folder.path.resolve()
    named = [path for path in origin.checkpoints.glob("best_*_iter_*.pth") if path.stem.rpartition("_")[2].isdecimal()]
    for path in filter(Path.exists, [origin.best, *(named if is_own else ())]):
        try:
            best = read_checkpoint(path)
        except DamagedCheckpointError as error:
            runner.logger.warning(f"{error} The next validation will set it aside.")
            continue
        if not is_own:
            if best["meta"]["labels"] != resumed["meta"]["labels"] or best["meta"]["iter"] > runner.iter:
                continue
            runner.folder.save(best, runner.folder.best)
        found[runner.folder.best if path == origin.best else path] = best["meta"]["val"]
    return found
