"""The moving average of the classifier's weights."""

from pathlib import Path
from typing import Any

from mmengine.hooks import EMAHook
from mmengine.runner import Runner
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from hiermatch_mm.artifacts.checkpoint import Checkpoint
from hiermatch_mm.errors import require
from hiermatch_mm.registry import HOOKS


@HOOKS.register_module()
class FusedEMAHook(EMAHook):
    """Averages the classifier's weights and BatchNorm statistics, for validation and checkpoints.

    The decay at step t is min(decay, t / (t + 9)), so a short run averages its last tenth or so
    and keeps nothing of its initial weights. An algorithm's running state is not averaged. Unlike its base, it
    copies only the classifier's tensors, and updates them all in one operation.
    """

    priority = "HIGH"

    def __init__(self, decay: float = 0.999) -> None:
        require(0 <= decay < 1, f"The EMA decay must be from 0 to below 1, not {decay}.")
        super().__init__()
        self.decay = decay
        self._live: dict[str, Tensor] = {}
        self._average: dict[str, Tensor] = {}
        self._swapped = False

    def before_run(self, runner: Runner) -> None:
        """The average begins with training."""

    def after_load_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        self._live, self._average = {}, {}  # loaded weights are evaluated as they are

    def before_train(self, runner: Runner) -> None:
        weights = runner.module.classifier.state_dict(prefix="classifier.")
        self._live = {name: value for name, value in weights.items() if value.is_floating_point()}
        resumed = self._average
        self._average = {name: value.clone().copy_(resumed.get(name, value)) for name, value in self._live.items()}

    def after_resume(self, runner: Runner, checkpoint: Checkpoint, path: Path) -> None:
        self._average = checkpoint["state_dict"]

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        decay = min(self.decay, runner.iter / (runner.iter + 9))
        get_ema_multi_avg_fn(decay)(list(self._average.values()), list(self._live.values()), None)

    def before_save_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        average, raw = (self._live, self._average) if self._swapped else (self._average, self._live)
        checkpoint["state_dict"].update(average)
        if "training" in checkpoint:
            checkpoint["training"]["raw_weights"] = raw

    def _swap_ema_parameters(self) -> None:
        # Tied weights appear under several names, and must not be swapped back.
        held = {name: value.clone() for name, value in self._live.items()}
        for name, value in self._live.items():
            value.copy_(self._average[name])
        self._average = held
        self._swapped = not self._swapped
