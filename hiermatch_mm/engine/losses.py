"""Keeps the losses of recent steps on the device, and notices one that is not finite."""

import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean

import torch
from torch import Tensor

from hiermatch_mm.algorithms.base import is_loss
from hiermatch_mm.engine import distributed
from hiermatch_mm.errors import HierMatchError

Steps = dict[int, dict[str, float]]


class LossMeter:
    """Adding never waits for the device. Reading does, and all ranks must read together.

    Steps and ranks may return different losses.
    """

    def __init__(self) -> None:
        self._batches: list[tuple[int, tuple[str, ...], Tensor]] = []

    def add(self, scalars: Mapping[str, Tensor], step: int) -> None:
        self._batches.append((step, tuple(scalars), torch.stack([value.float() for value in scalars.values()])))

    def check(self) -> Steps:
        """Return each step's losses, as means over its batches and ranks. A loss that is not finite is an error."""
        values = iter(torch.cat([row for _, _, row in self._batches]).tolist() if self._batches else ())
        ours = [(step, name, next(values)) for step, names, _ in self._batches for name in names]
        found: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for step, name, value in (entry for theirs in distributed.gather(ours) for entry in theirs):
            found[step][name].append(value)
        steps = {step: {name: sum(each) / len(each) for name, each in losses.items()} for step, losses in found.items()}
        for step, losses in steps.items():
            if not math.isfinite(losses["loss"]):
                raise HierMatchError(
                    f"The loss is not finite at step {step}: {_culprits(losses)}. Nothing after that was saved. "
                    "Try a lower learning rate, or optim_wrapper.clip_grad."
                )
        return steps

    def drain(self) -> Steps:
        """As `check`, and forget those steps."""
        steps, self._batches = self.check(), []
        return steps


def means(steps: Steps) -> dict[str, float]:
    """Return each loss's mean over the steps that had it."""
    names = dict.fromkeys(name for losses in steps.values() for name in losses)
    return {name: fmean(losses[name] for losses in steps.values() if name in losses) for name in names}


def _culprits(losses: Mapping[str, float]) -> str:
    bad = [name.rpartition("/") for name, value in losses.items() if not math.isfinite(value) and name != "loss"]
    by_level = [f"{name} at level '{level}'" for level, _, name in bad if level and is_loss(name)]
    return ", ".join(by_level or [name for _, _, name in bad if is_loss(name)] or ["loss"])
