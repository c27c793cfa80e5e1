"""`tools/train.py` and `tools/test.py` on a frozen config."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config

from hiermatch_mm.apis.frozen import fit_frozen
from hiermatch_mm.apis.model import Model
from hiermatch_mm.artifacts.checkpoint import read_checkpoint, to_plain
from hiermatch_mm.artifacts.inputs import files_named
from hiermatch_mm.artifacts.resume_rule import describe_labels, require_same_hierarchy
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.encoders import ranks
from hiermatch_mm.engine.evaluator import DataSample, as_samples, describe_samples
from hiermatch_mm.engine.start import settings_files
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.evaluation.folds import predict
from hiermatch_mm.evaluation.whole_tree import score
from hiermatch_mm.files import read_json, to_json


def train_frozen(cfg: Config, name: str, validate: bool) -> dict[str, Any]:
    """Write a work folder with `best.pth`. A stopped run has only features to keep, and those are in the store."""
    _require_one_writer()
    resume = cfg.get("resume")
    require(not isinstance(resume, str), "A frozen model has no checkpoint to resume from. Leave out the path.")
    folder = WorkFolder(cfg.work_dir) if cfg.get("work_dir") else WorkFolder.default(name, bool(resume))
    cfg.work_dir, folder.inputs = str(folder.path), files_named(cfg)
    if not resume:
        folder.require_free(resume)
    data, split = load_data(cfg, resumed=folder.split if resume else None)
    folder.lock()
    try:
        if resume and folder.metrics.exists() and folder.best.exists():  # a requeued job that had finished
            meta = read_checkpoint(folder.best)["meta"]
            same = meta["labels"] == describe_labels(data) and meta["config"]["model"] == to_plain(cfg.model)
            require(
                same, f"{folder.path} holds a finished run with other labels or encoders. Choose another --work-dir."
            )
            return read_json(folder.metrics) | {"work_dir": cfg.work_dir}
        require(not folder.steps(), f"{folder.path} holds the run of a network. Choose another --work-dir.")
        folder.require_free(resume)
        settings = settings_files(cfg, folder, split)
        folder.claim(list(settings))
        fitted = fit_frozen(cfg, data, validate)
        metrics = fitted.metrics | {"checkpoint": folder.best.name}
        for path, content in settings.items():
            folder.output(path).write(content())
        folder.save(fitted.checkpoint, folder.best)
        folder.output(folder.mistakes).write(to_json(fitted.mistakes))
        folder.output(folder.metrics).write(to_json(metrics))
    finally:
        folder.unlock()
    return metrics | {"work_dir": cfg.work_dir}


def test_frozen(cfg: Config, checkpoint: str | Path, samples: list[DataSample] | None) -> dict[str, float]:
    """Score a saved model, with its own encoders, on the config's test images."""
    _require_one_writer()
    model, data = Model(checkpoint, cfg.get("device")), load_data(cfg)[0]
    if data.test is None:
        raise HierMatchError(f"{cfg.filename} has no test images.")
    require_same_hierarchy(model.hierarchy, data.hierarchy, checkpoint)
    features = model.embedder.embed_many(data.test.pictures())
    if samples is not None:
        for rows, log_probs in predict(model.log_probs, features, np.arange(len(features))):
            samples += describe_samples(
                as_samples(log_probs, torch.from_numpy(data.test.labels.values[rows]), rows.tolist()), data.test
            )
    return score(model.log_probs, features, data.test.whole_labels, data.hierarchy, model.meta.top_down)


def _require_one_writer() -> None:
    require(
        ranks.size() > 1 or int(os.environ.get("WORLD_SIZE", "1")) == 1,
        "Several processes were started. Run a frozen config with tools/dist_train.sh or tools/dist_test.sh.",
    )
