"""Records how confident, and how right, the pseudo-labels are."""

from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from hiermatch_mm.artifacts.history import append_entry
from hiermatch_mm.registry import HOOKS
from hiermatch_mm.structures import UNKNOWN, Batch

BINS = 20
_RECORDS, _WINDOW = 25, 8


@HOOKS.register_module()
class PseudoLabelHook(Hook):
    """Adds 25 records over the run to its history, each from rank 0's last 8 steps.

    A label budget hides labels that the dataset has. Only this hook sees them, and only to score.
    """

    def __init__(self) -> None:
        self._steps: list[tuple[Batch, tuple[Tensor, ...]]] = []

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Batch, outputs: Any = None) -> None:
        found = runner.module.pseudo_labels
        steps_left = (runner.max_iters - runner.iter - 1) % max(runner.max_iters // _RECORDS, 1)
        if found is None or runner.rank or steps_left >= _WINDOW:
            return
        self._steps.append((data_batch, found))
        if steps_left:
            return
        confidence, targets, mask = (
            torch.cat(parts).detach().cpu().numpy() for parts in zip(*(last for _, last in self._steps), strict=True)
        )
        plans = [batch.plan for batch, _ in self._steps]
        rows = np.concatenate([plan.indices[plan.num_labelled :] for plan in plans])
        counted = np.concatenate([plan.weights[plan.num_labelled :] > 0 for plan in plans if plan.weights is not None])
        truth = runner.data.hidden_labels
        self._steps = []

        levels = {}
        for at, level in enumerate(runner.data.hierarchy.levels):
            keep = counted[:, at]
            levels[level] = {"histogram": np.histogram(confidence[keep, at], BINS, (0, 1))[0].tolist()}
            if truth is not None:
                weight = mask[:, at] * (keep & (truth.values[rows, at] != UNKNOWN))
                if weight.sum() > 0:
                    levels[level]["accuracy"] = 100 * float(
                        np.average(targets[:, at] == truth.values[rows, at], weights=weight)
                    )
        append_entry(runner.folder.history, "pseudo_labels", runner.iter + 1, {"levels": levels})
