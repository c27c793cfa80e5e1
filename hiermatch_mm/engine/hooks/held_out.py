"""Keeps the validation predictions, for calibration and reports."""

from collections.abc import Sequence

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from hiermatch_mm.artifacts.checkpoint import Checkpoint
from hiermatch_mm.evaluation import Decoder, Predictions
from hiermatch_mm.registry import HOOKS
from hiermatch_mm.structures import Batch


@HOOKS.register_module()
class HeldOutHook(Hook):
    """Adds each validation image's predicted path, confidence and label to `best.pth`."""

    def before_val(self, runner: Runner) -> None:
        self._decoder = Decoder(runner.data.hierarchy)
        self._parts: list[Predictions] = []

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Batch, outputs: Sequence[Tensor]) -> None:
        images = runner.data.val.indices[data_batch.plan.indices]
        self._parts.append(Predictions.decode(self._decoder, outputs[-1], images, data_batch.labels.numpy()))

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        self._parts = [part for parts in all_gather_object(self._parts) for part in parts]

    def before_save_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        if "training" not in checkpoint and runner.val_loop is not None:
            checkpoint["held_out"] = Predictions.join(self._parts).to_tensors()
