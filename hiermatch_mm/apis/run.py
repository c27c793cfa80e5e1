"""Training and testing from a config."""

import copy
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from hiermatch_mm.apis.cross_validation import out_of_fold
from hiermatch_mm.engine import HierMatchRunner, distributed
from hiermatch_mm.engine.checkpoint import read_checkpoint, write_checkpoint
from hiermatch_mm.engine.work_folder import WorkFolder
from hiermatch_mm.errors import require
from hiermatch_mm.evaluation import Guesses, Scores
from hiermatch_mm.files import write_json
from hiermatch_mm.registry import RUNNERS


def train(cfg: Config, validate: bool = True) -> dict[str, Any]:
    """Train, test the checkpoint that was best on validation, and return what `metrics.json` holds.

    Without validation images the last step is tested. With `validate=False` nothing is.
    """
    cfg = copy.deepcopy(cfg)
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

    distributed.start(cfg.get("launcher", "none"), **cfg.get("env_cfg", {}).get("dist_cfg", {}))
    cfg.work_dir = distributed.on_main(choose_folder)
    runner = _build(cfg)
    try:
        runner.train()
        metrics: dict[str, Any] = {"train_seconds": runner.train_loop.seconds, "iter": runner.iter}
        if validate:
            metrics |= _test_best(runner)
        distributed.on_main(lambda: write_json(runner.folder.metrics, metrics))
    finally:
        runner.visualizer.close()
    return metrics | {"work_dir": cfg.work_dir}


def test(cfg: Config, checkpoint: str | Path) -> dict[str, float]:
    """Score a checkpoint on the config's test images. Only a new log is written."""
    cfg = copy.deepcopy(cfg)
    cfg.work_dir = cfg.get("work_dir") or str(Path("work_dirs", _name(cfg)))
    cfg.load_from, cfg.resume = str(checkpoint), False
    runner = _build(cfg)
    try:
        require(runner.test_loop is not None, f"{cfg.filename} has no test images.")
        return runner.test()
    finally:
        runner.visualizer.close()


def _test_best(runner: HierMatchRunner) -> dict[str, Any]:
    validated = runner.val_loop is not None or _cross_validate(runner)
    path = runner.folder.best if validated else runner.folder.step(runner.iter)
    meta = runner.load_checkpoint(path)["meta"]
    metrics = {"checkpoint": path.name, "checkpoint_iter": meta["iter"]}
    if "val" in meta:
        metrics["val"] = meta["val"]
    if runner.test_loop is not None:
        metrics["test"] = runner.test()
    return metrics


def _cross_validate(runner: HierMatchRunner) -> bool:
    """If the config asks, score the training labels out of fold, and save that with the last weights as the best."""
    if not (folds := runner.cfg.get("cross_validation")):
        return False
    train, scores, guesses = runner.data.train, Scores(runner.data.hierarchy), []
    for rows, log_probs in out_of_fold(runner.cfg, train, folds):
        scores.add(log_probs, torch.from_numpy(train.labels.values[rows]))
        guesses.append(Guesses.decode(scores.decoder, log_probs, train.indices[rows], train.labels.values[rows]))
    if guesses:
        last = read_checkpoint(runner.folder.step(runner.iter))
        best = {"meta": last["meta"] | {"val": scores.result()}, "state_dict": last["state_dict"]}
        write_checkpoint(best | {"held_out": Guesses.join(guesses).to_tensors()}, runner.folder.best)
    return bool(guesses)


def _name(cfg: Config) -> str:
    return Path(cfg.filename or "run").stem


def _build(cfg: Config) -> HierMatchRunner:
    return RUNNERS.get(cfg.get("runner_type") or "HierMatchRunner").from_cfg(cfg)
