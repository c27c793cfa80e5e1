"""Tells someone who starts a GPU-sized run on a CPU what they are in for."""

import time
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from hiermatch_mm.registry import HOOKS


@HOOKS.register_module()
class CpuAdviceHook(Hook):
    """After the first step on a CPU, says how long the run takes, or `full_iters` steps, and names `cpu_config`."""

    def __init__(self, full_iters: int | None = None, cpu_config: str | None = None) -> None:
        self.full_iters, self.cpu_config = full_iters, cpu_config
        self._started: float | None = None

    def before_train(self, runner: Runner) -> None:
        self._started = time.perf_counter() if runner.device.type == "cpu" else None

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if self._started is None:
            return
        seconds, self._started = time.perf_counter() - self._started, None
        steps = self.full_iters or runner.max_iters
        hours = seconds * steps / 3600
        length = f"{hours / 24:,.0f} days" if hours > 48 else f"{hours:.1f} hours"
        runner.logger.warning(
            f"There is no GPU. A step took {seconds:.1f} s, so the full run of {steps:,} steps would take "
            f"about {length}." + (f" {self.cpu_config} trains on a CPU in minutes." if self.cpu_config else "")
        )
