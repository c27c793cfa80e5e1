"""Out-of-fold predictions from a frozen backbone's features, so that validation costs no label."""

import copy
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor

from hiermatch_mm.datasets import ImageSet, Splits
from hiermatch_mm.engine import HierMatchRunner
from hiermatch_mm.errors import require
from hiermatch_mm.progress import progress_bar


def train_head(cfg: Config, features: ImageSet) -> Callable[[ImageSet], Tensor]:
    """Train a frozen config's head on embedded images, quietly and without keeping files.

    Returns a function that gives the finest log-probabilities of embedded images.
    """
    cfg = copy.deepcopy(cfg)
    cfg.model.backbone, cfg.model.neck = {"type": "Identity"}, None
    cfg.update(launcher="none", resume=False, load_from=None, log_level="ERROR", visualizer=None)
    cfg.custom_hooks = [hook for hook in cfg.get("custom_hooks") or () if "EMAHook" in str(hook["type"])]
    cfg.default_hooks = {"logger": None, "checkpoint": None, "pseudo_labels": None, "ema": cfg.default_hooks.get("ema")}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cfg.work_dir:
        runner = HierMatchRunner(cfg, Splits(features))
        with closing(runner):
            runner.train()
    for moment in ("before_val", "before_val_epoch"):  # one of them swaps in the averaged weights
        runner.call_hook(moment)
    model = runner.module.eval()

    @torch.no_grad()
    def log_probs(images: ImageSet) -> Tensor:
        return model.classifier(images.images.load(images.indices).to(model.data_preprocessor.device))[-1].cpu()

    return log_probs


def out_of_fold(cfg: Config, features: ImageSet, folds: int) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield labelled rows, with finest log-probabilities from a head that was trained without them.

    They do not stay as unlabelled images: a head grows sure of its own guesses for those, right or wrong.
    """
    require(folds > 1, f"Cross-validation needs at least 2 folds, not {folds}.")
    labels = features.labels
    rows = np.random.default_rng(cfg.randomness.seed).permutation(labels.labelled(0))
    rows = rows[np.lexsort((*labels.values[rows].T[::-1], labels.depths[rows]))]  # dealt out class by class
    with progress_bar("Cross-validating", folds) as advance:
        for hidden in (rows[fold::folds] for fold in range(min(folds, len(rows)))):
            head = train_head(cfg, features.take(np.setdiff1d(np.arange(len(features)), hidden)))
            for part in np.split(hidden, range(1024, len(hidden), 1024)):
                yield part, head(features.take(part))
            advance(1)
