"""Fills the message hub, without waiting for the device at every step."""

from typing import Any

from mmengine.hooks import RuntimeInfoHook
from mmengine.runner import Runner

from hiermatch_mm.registry import HOOKS

_KEPT = 1000


@HOOKS.register_module()
class DeferredInfoHook(RuntimeInfoHook):
    """At each log step, adds the losses of all steps since the last one. So `log_processor`'s windows count steps."""

    def before_run(self, runner: Runner) -> None:
        self.last_loop_stage = None
        runner.message_hub.update_info_dict({"seed": runner.seed, "experiment_name": runner.experiment_name})

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        hub, processor = runner.message_hub, runner.log_processor
        if not (steps := runner.train_loop.logged):
            return
        for losses in steps.values():
            for name, value in losses.items():
                hub.update_scalar(f"train/{name}", value)
        # A buffer is copied at each update, so it should hold no more than a window reads.
        windows = [processor.window_size, *(part.get("window_size") for part in processor.custom_cfg)]
        if all(isinstance(window, int) for window in windows):
            for buffer in hub.log_scalars.values():
                buffer.max_length = max(_KEPT, *windows)
