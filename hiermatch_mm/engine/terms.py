"""Keeps the losses of recent steps on the device, and notices one that is not finite."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hiermatch_mm.algorithms.base import Terms, is_loss
from hiermatch_mm.engine import distributed
from hiermatch_mm.errors import HierMatchError

_NEVER = torch.iinfo(torch.int64).max
Key = tuple[str, str]
"""A level and a term."""


@dataclass
class _Tally:
    """Of the steps that returned one set of terms. The tensors are `[terms, levels]`."""

    sums: Tensor
    first_bad: Tensor
    count: int = 0


class TermMeter:
    """Adding never waits for the device. Reading does, and all ranks must read together.

    Steps and ranks may return different terms.
    """

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = levels
        self._tallies: dict[tuple[str, ...], _Tally] = {}

    def add(self, terms: Terms, step: int) -> None:
        values = torch.stack(list(terms.values())).float()
        if (tally := self._tallies.get(tuple(terms))) is None:
            never = torch.full_like(values, _NEVER, dtype=torch.int64)
            tally = self._tallies[tuple(terms)] = _Tally(torch.zeros_like(values), never)
        tally.sums += values
        tally.count += 1
        tally.first_bad = torch.where(values.isfinite(), tally.first_bad, tally.first_bad.clamp(max=step))

    def check(self) -> None:
        """Raise an error that names the first losses that were not finite, if any were."""
        found = self._gather(lambda tally: tally.first_bad)
        steps = {key: min(step for step, _ in values) for key, values in found.items() if is_loss(key[1])}
        if (first := min(steps.values(), default=_NEVER)) != _NEVER:
            where = ", ".join(f"{name} at level '{level}'" for (level, name), step in steps.items() if step == first)
            raise HierMatchError(
                f"The loss is not finite at step {first}: {where}. Nothing after that was saved. "
                "Try a lower learning rate, or optim_wrapper.clip_grad."
            )

    def means(self) -> dict[Key, float]:
        """Return each term's mean over all ranks and the steps that had it, since the last call."""
        self.check()
        found, self._tallies = self._gather(lambda tally: tally.sums), {}
        return {
            key: sum(total for total, _ in values) / sum(count for _, count in values) for key, values in found.items()
        }

    def _gather(self, table: Callable[[_Tally], Tensor]) -> dict[Key, list[tuple[float, int]]]:
        """Return the entry and the count of every rank's tallies, level by level."""
        ours = [(names, table(tally).tolist(), tally.count) for names, tally in self._tallies.items()]
        tallies = [tally for theirs in distributed.gather(ours) for tally in theirs]
        found = defaultdict(list)
        for at, level in enumerate(self._levels):
            for names, rows, count in tallies:
                for name, row in zip(names, rows, strict=True):
                    found[level, name].append((row[at], count))
        return found
