"""Learning-rate schedules that follow the length of the run."""

import math
from typing import Any

from mmengine.optim import _ParamScheduler

from hiermatch_mm.errors import require
from hiermatch_mm.registry import PARAM_SCHEDULERS


@PARAM_SCHEDULERS.register_module()
class CosineLR(_ParamScheduler):
    """A linear warm-up over the share `warmup` of the run, then a cosine.

    Args:
        shape: With t going from 0 to 1, "fixmatch" is cos(7 pi t / 16), which ends at a fifth of
            the rate, and "to_zero" is (1 + cos(pi t)) / 2.
        end: Set to `train_cfg.max_iters` by the runner.
    """

    def __init__(
        self, optimizer: Any, end: int, shape: str = "to_zero", warmup: float = 0.0, by_epoch: bool = False
    ) -> None:
        require(shape in ("to_zero", "fixmatch"), f"CosineLR's shape must be to_zero or fixmatch, not '{shape}'.")
        require(0 <= warmup < 1, f"CosineLR's warmup is a share of the run, below 1, not {warmup}.")
        self.shape, self.warmup = shape, warmup
        super().__init__(optimizer, "lr", end=end, by_epoch=by_epoch)

    def _get_value(self) -> list[float]:
        warmup = int(self.warmup * self.end)
        t = (self.last_step - warmup) / (self.end - warmup)
        if t < 0:
            factor = (self.last_step + 1) / (warmup + 1)
        elif self.shape == "fixmatch":
            factor = math.cos(7 * math.pi * t / 16)
        else:
            factor = (1 + math.cos(math.pi * t)) / 2
        return [base * factor for base in self.base_values]

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take only the position, so that a resumed run follows its own length and rate."""
        self.last_step = self._global_step = state_dict["_global_step"] - 1
        self.step()
