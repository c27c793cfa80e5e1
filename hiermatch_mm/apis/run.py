"""Training and testing from a config."""

import copy
from pathlib import Path
from typing import Any

from mmengine.config import Config

from hiermatch_mm.apis.cross_validation import out_of_fold
from hiermatch_mm.config import check_config
from hiermatch_mm.engine import HierMatchRunner, distributed
from hiermatch_mm.engine.checkpoint import read_checkpoint
from hiermatch_mm.engine.embedding import Features
from hiermatch_mm.engine.work_folder import WorkFolder
from hiermatch_mm.errors import require
from hiermatch_mm.evaluation import Guesses
from hiermatch_mm.evaluation.scores import score_batches
from hiermatch_mm.files import to_json
from hiermatch_mm.registry import RUNNERS
from hiermatch_mm.reports.mistakes import worst_mistakes


def train(cfg: Config, validate: bool = True) -> dict[str, Any]:
    """Train, test the checkpoint that was best on validation, and return what `metrics.json` holds.

    Without validation images the last step is tested. With `validate=False` nothing is.
    """
    cfg = copy.deepcopy(cfg)
    check_config(cfg)
    if not validate:
        cfg.val_cfg = cfg.test_cfg = None
    resume = cfg.get("resume")

    def choose_folder() -> str:
        if cfg.get("work_dir"):
            folder = WorkFolder(cfg.work_dir)
        elif isinstance(resume, str) and WorkFolder(Path(resume).parent).split.exists():
            folder = WorkFolder(Path(resume).parent)
        else:
            folder = WorkFolder.default(_name(cfg), resume is True)
        folder.require_free(resume)
        return str(folder.path)

    distributed.start(cfg)
    cfg.work_dir = distributed.on_main(choose_folder)
    runner = _build(cfg)
    try:
        runner.train()
        metrics: dict[str, Any] = {"train_seconds": runner.train_loop.seconds, "iter": runner.iter}
        if validate:
            metrics |= _test_best(runner)
        distributed.on_main(lambda: runner.folder.output(runner.folder.metrics).write(to_json(metrics)))
    finally:
        runner.close()
    return metrics | {"work_dir": cfg.work_dir}


def test(cfg: Config, checkpoint: str | Path) -> dict[str, float]:
    """Score a checkpoint on the config's test images. Only a new log is written."""
    cfg = copy.deepcopy(cfg)
    check_config(cfg)
    cfg.work_dir = cfg.get("work_dir") or str(Path("work_dirs", _name(cfg)))
    cfg.load_from, cfg.resume = str(checkpoint), False
    runner = _build(cfg)
    try:
        require(runner.test_loop is not None, f"{cfg.filename} has no test images.")
        return runner.test()
    finally:
        runner.close()


def _test_best(runner: HierMatchRunner) -> dict[str, Any]:
    validated = runner.val_loop is not None or _cross_validate(runner)
    path = runner.folder.best if validated else runner.folder.step(runner.iter)
    checkpoint = runner.load_checkpoint(path)
    meta = checkpoint["meta"]
    if "held_out" in checkpoint:
        images = (runner.data.val or runner.data.train).images
        images = images.images if isinstance(images, Features) else images
        guesses = Guesses.from_tensors(checkpoint["held_out"])
        mistakes = runner.folder.output(runner.folder.mistakes)
        distributed.on_main(lambda: mistakes.write(to_json(worst_mistakes(guesses, images, runner.data.hierarchy))))
    metrics = {"checkpoint": path.name, "checkpoint_iter": meta["iter"]}
    if "val" in meta:
        metrics["val"] = meta["val"]
    if runner.test_loop is not None:
        metrics["test"] = runner.test()
    return metrics


def _cross_validate(runner: HierMatchRunner) -> bool:
    """If the config asks, score the training labels out of fold, and save that with the last weights as the best."""
    train, folds = runner.data.train, runner.cfg.get("cross_validation")
    if not folds or train.labels.counts[0] < 2:
        return False
    cfg = Config(runner.cfg.to_dict() | {"device": str(runner.device)})
    scores, guesses = score_batches(train, out_of_fold(cfg, train, folds))
    last = read_checkpoint(runner.folder.step(runner.iter))
    best = {"meta": last["meta"] | {"val": scores}, "state_dict": last["state_dict"], "held_out": guesses.to_tensors()}
    runner.folder.save(best, runner.folder.best)
    return True


def _name(cfg: Config) -> str:
    return Path(cfg.filename or "run").stem


def _build(cfg: Config) -> HierMatchRunner:
    return RUNNERS.get(cfg.get("runner_type") or "HierMatchRunner").from_cfg(cfg)
