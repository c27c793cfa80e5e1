"""Training and testing from a config."""

import copy
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmengine.config import Config
from torch import Tensor

from hiermatch_mm.apis.frozen_run import test_frozen, train_frozen
from hiermatch_mm.artifacts.checkpoint import to_plain
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.config import check_config
from hiermatch_mm.datasets import Source
from hiermatch_mm.encoders.settings import is_frozen
from hiermatch_mm.engine import HierMatchRunner, distributed
from hiermatch_mm.engine.evaluator import DataSample, describe_samples
from hiermatch_mm.engine.hooks.choice import work_folder
from hiermatch_mm.errors import require
from hiermatch_mm.evaluation import Predictions
from hiermatch_mm.files import to_json
from hiermatch_mm.registry import RUNNERS
from hiermatch_mm.reports.mistakes import worst_mistakes


def train(cfg: Config, validate: bool = True, source: Source | None = None) -> dict[str, Any]:
    """Train, test the checkpoint that was best on validation, and return what `metrics.json` holds.

    Without validation images the last step is tested. With `validate=False` nothing is.
    A `source` takes the place of a network's `dataset`.
    """
    cfg = copy.deepcopy(cfg)
    check_config(cfg)
    if is_frozen(cfg):
        return train_frozen(cfg, _name(cfg), validate)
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
        work_folder(cfg, folder.path).require_free(resume)
        return str(folder.path)

    distributed.start(cfg)
    cfg.work_dir = distributed.on_main(choose_folder)
    runner = _build(cfg) if source is None else _runner_type(cfg)(cfg, source)
    try:
        runner.train()
        metrics: dict[str, Any] = {"train_seconds": runner.train_loop.seconds, "iter": runner.iter}
        if validate:
            metrics |= as_lists(_test_best(runner))
        distributed.on_main(lambda: runner.folder.output(runner.folder.metrics).write(to_json(metrics)))
    finally:
        runner.close()
    return metrics | {"work_dir": cfg.work_dir}


def test(cfg: Config, checkpoint: str | Path, predictions: list[DataSample] | None = None) -> dict[str, Any]:
    """Score a checkpoint on the config's test images. Only a new log is written.

    A list given as `predictions` gets a dict for each image, with mmpretrain's keys.
    """
    cfg = copy.deepcopy(cfg)
    check_config(cfg)
    if is_frozen(cfg):
        return test_frozen(cfg, checkpoint, predictions)
    cfg.work_dir = cfg.get("work_dir") or str(Path("work_dirs", _name(cfg)))
    cfg.load_from, cfg.resume = str(checkpoint), False
    runner = _build(cfg)
    try:
        require(runner.test_loop is not None, f"{cfg.filename} has no test images.")
        if predictions is None:
            return as_lists(runner.test())
        runner.test_evaluator.samples = []
        metrics, parts = runner.test(), distributed.gather(runner.test_evaluator.samples)
        assert runner.data.test is not None
        predictions += describe_samples([sample for part in parts for sample in part], runner.data.test)
        return as_lists(metrics)
    finally:
        runner.close()


@contextmanager
def idle_runner(cfg: Config) -> Iterator[HierMatchRunner]:
    """Build a config's runner to look at, on the CPU and in a work folder that is then deleted."""
    require(not is_frozen(cfg), f"{cfg.filename} is a frozen config, which trains no network.")
    with TemporaryDirectory() as folder:
        cfg = copy.deepcopy(cfg)
        cfg.merge_from_dict({"work_dir": folder, "device": "cpu", "resume": False, "compile": None})
        with closing(_build(cfg)) as runner:
            yield runner


def as_lists(values: dict[str, Any]) -> dict[str, Any]:
    """Turn tensors, such as a confusion matrix, into what JSON holds."""
    return {
        name: as_lists(value) if isinstance(value, dict) else value.tolist() if isinstance(value, Tensor) else value
        for name, value in to_plain(values).items()
    }


def _test_best(runner: HierMatchRunner) -> dict[str, Any]:
    path = runner.folder.best if runner.val_loop is not None else runner.folder.step(runner.iter)
    checkpoint = runner.load_checkpoint(path)
    meta = checkpoint["meta"]
    if "held_out" in checkpoint:
        images = (runner.data.val or runner.data.train).images
        predictions = Predictions.from_tensors(checkpoint["held_out"])
        mistakes = runner.folder.output(runner.folder.mistakes)
        distributed.on_main(lambda: mistakes.write(to_json(worst_mistakes(predictions, images, runner.data.hierarchy))))
    metrics = {"checkpoint": path.name, "checkpoint_iter": meta["iter"]}
    if "val" in meta:
        metrics["val"] = meta["val"]
    if runner.test_loop is not None:
        metrics["test"] = runner.test()
    return metrics


def _name(cfg: Config) -> str:
    return Path(cfg.filename or "run").stem


def _build(cfg: Config) -> HierMatchRunner:
    return _runner_type(cfg).from_cfg(cfg)


def _runner_type(cfg: Config) -> type[HierMatchRunner]:
    return RUNNERS.get(cfg.get("runner_type") or "HierMatchRunner")
