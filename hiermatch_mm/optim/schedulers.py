"""Learning-rate schedules that follow the length of the run."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mmengine.optim import _ParamScheduler

from hiermatch_mm.errors import require
from hiermatch_mm.registry import PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class CosineLR(_ParamScheduler):
    """A linear warm-up over the share `warmup` of its steps, then a cosine.

    Like mmengine's schedules it scales the rate, so it composes with them.

    Args:
        shape: With t going from 0 to 1, "fixmatch" is cos(7 pi t / 16), which ends at a fifth of
            the rate, and "to_zero" is (1 + cos(pi t)) / 2.
        end: By default the end of the run.
        restart: The share of the steps after which the rest are a second such cycle, at `restart_rate` times the rate.
    """

    _global_step: int

    def __init__(
        self,
        optimizer: Any,
        end: int,
        shape: str = "to_zero",
        warmup: float = 0.0,
        begin: int = 0,
        by_epoch: bool = False,
        restart: float = 1.0,
        restart_rate: float = 1.0,
    ) -> None:
        require(shape in ("to_zero", "fixmatch"), f"CosineLR's shape must be to_zero or fixmatch, not '{shape}'.")
        require(0 <= warmup < 1, f"CosineLR's warmup is a share of the run, below 1, not {warmup}.")
        require(
            0 < restart <= 1 and restart_rate > 0,
            "CosineLR's restart is a share of the run, and restart_rate is above 0.",
        )
        self.restart, self.restart_rate = restart, restart_rate
        self.shape, self.warmup, self.factor = shape, warmup, 1.0
        super().__init__(optimizer, "lr", begin=begin, end=end, by_epoch=by_epoch)

    @classmethod
    def build_iter_from_epoch(
        cls, optimizer: Any, end: float, epoch_length: int, begin: float = 0, by_epoch: bool = True, **others: Any
    ) -> "CosineLR":
        """What mmengine calls for `convert_to_iter_based`."""
        return cls(optimizer, int(end * epoch_length), begin=int(begin * epoch_length), **others)

    def _get_value(self) -> list[float]:
        step, steps, peak = self.last_step, math.ceil(self.restart * (self.end - self.begin)), 1.0
        if steps <= step < self.end - self.begin:
            step, steps, peak = step - steps, self.end - self.begin - steps, self.restart_rate
        warmup = int(self.warmup * steps)
        t = (step - warmup) / (steps - warmup)
        if t < 0:
            factor = (step + 1) / (warmup + 1)
        elif self.shape == "fixmatch":
            factor = math.cos(7 * math.pi * t / 16)
        else:
            factor = (1 + math.cos(math.pi * t)) / 2
        factor *= peak
        # What others did to the rate is exactly 1 if they did nothing, so no rounding error builds up.
        last = [base * self.factor for base in self.base_values]
        others = [
            group["lr"] / ours if ours else 1.0 for group, ours in zip(self.optimizer.param_groups, last, strict=True)
        ]
        self.factor = factor
        return [base * factor * scale for base, scale in zip(self.base_values, others, strict=True)]

    def skip(self, steps: int) -> None:
        """Do what that many calls of `step` would, if no other schedule sets the rate."""
        last = self._global_step + steps
        if steps and self.begin <= (inside := min(last, self.end - 1)):
            self._global_step, self.last_step = inside - 1, inside - self.begin - 1
            self.step()
        self._global_step = last


def advance(schedulers: Sequence[_ParamScheduler], steps: int, epoch_length: int = 1) -> None:
    """Take new schedules to a step, so that a resumed run has the rates that its config gives there."""
    if len(schedulers) == 1 and type(schedulers[0]) is CosineLR and not schedulers[0].by_epoch:
        with _without_an_optimizer_step():
            schedulers[0].skip(steps)
    elif schedulers:
        for _ in step_through(schedulers, steps, epoch_length):
            pass


def step_through(schedulers: Sequence[_ParamScheduler], steps: int, epoch_length: int) -> Iterator[None]:
    """Move the schedules as a run would, and pause where it would take each step."""
    with _without_an_optimizer_step():
        for step in range(1, steps + 1):
            yield
            for by_epoch in (False, True) if step % epoch_length == 0 else (False,):
                for scheduler in (part for part in schedulers if part.by_epoch == by_epoch):
                    scheduler.step()


@contextmanager
def _without_an_optimizer_step() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `scheduler.step")
        yield
