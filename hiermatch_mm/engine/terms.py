"""Keeps the losses of recent steps on the device, and notices one that is not finite."""

from collections.abc import Sequence

import torch
from mmengine.dist import all_reduce
from torch import Tensor

from hiermatch_mm.algorithms import Terms
from hiermatch_mm.errors import HierMatchError

_NEVER = torch.iinfo(torch.int64).max


class TermMeter:
    """Adding never waits for the device. Reading does, and all ranks must read together."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = levels
        self._names: list[str] = []
        self._count = 0
        self._sums = self._first_bad = Tensor()

    def add(self, terms: Terms, step: int) -> None:
        if not self._names:
            self._names = list(terms)
        values = torch.stack([terms[name] for name in self._names]).float()
        if not self._sums.numel():
            self._sums, self._first_bad = torch.zeros_like(values), torch.full_like(values, _NEVER, dtype=torch.int64)
        self._sums += values
        self._count += 1
        self._first_bad = torch.where(values.isfinite(), self._first_bad, self._first_bad.clamp(max=step))

    def check(self) -> None:
        """Raise an error that names the first losses that were not finite, if any were."""
        if not self._names:
            return
        all_reduce(self._first_bad, "min")
        steps = {key: step for key, step in self._by_key(self._first_bad).items() if key[1].startswith("loss")}
        if (first := min(steps.values())) != _NEVER:
            where = ", ".join(f"{name} at level '{level}'" for (level, name), step in steps.items() if step == first)
            raise HierMatchError(
                f"The loss is not finite at step {first}: {where}. Nothing after that was saved. "
                "Try a lower learning rate, or optim_wrapper.clip_grad."
            )

    def means(self) -> dict[tuple[str, str], float]:
        """Return the means by (level, term), over all ranks and the steps since the last call."""
        self.check()
        means = self._sums / self._count
        all_reduce(means, "mean")
        self._sums.zero_()
        self._count = 0
        return self._by_key(means)

    def _by_key(self, table: Tensor) -> dict[tuple[str, str], float]:
        return {
            (level, name): value
            for level, values in zip(self._levels, table.T.tolist(), strict=True)
            for name, value in zip(self._names, values, strict=True)
        }
