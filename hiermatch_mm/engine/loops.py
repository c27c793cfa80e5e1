"""Training and validation loops that can stop at any step and go on from it."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from mmengine.dist import broadcast
from mmengine.hooks import EMAHook
from mmengine.runner import BaseLoop, ValLoop

from hiermatch_mm.engine.signals import Stopped, StopRequest
from hiermatch_mm.engine.terms import TermMeter
from hiermatch_mm.errors import require
from hiermatch_mm.registry import LOOPS
from hiermatch_mm.structures import Batch

if TYPE_CHECKING:
    from hiermatch_mm.engine.runner import HierMatchRunner


def _seed_globals(seed: int) -> None:
    """Make dropout and the like a function of the batch, so that no random state needs saving."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_available():
        torch.cuda.manual_seed(seed)


@LOOPS.register_module()
class StepLoop(BaseLoop):
    """Runs `max_iters` optimizer steps, and validates every `val_interval` and after the last.

    With gradient accumulation, a step is several batches. Unlike mmengine's iteration loop, this
    one resumes without replaying batches. On a signal it calls the hooks' `on_stop`.
    """

    epoch, max_epochs = 0, 1

    def __init__(
        self,
        runner: "HierMatchRunner",
        dataloader: dict[str, Any],
        max_iters: int,
        val_interval: int = 1000,
        val_begin: int = 1,
    ) -> None:
        require(max_iters > 0, f"train_cfg.max_iters must be at least 1, not {max_iters}.")
        require(val_interval > 0, f"train_cfg.val_interval must be at least 1, not {val_interval}.")
        super().__init__(runner, dataloader)
        self.max_iters, self.val_interval, self.val_begin = max_iters, val_interval, val_begin
        self.iter = 0
        self.earlier_seconds = 0.0
        self.stop_training = False  # set by mmengine's EarlyStoppingHook
        self.stop_request = StopRequest()
        self.meter = TermMeter(runner.data.hierarchy.levels)
        self._started = time.perf_counter()

    @property
    def seconds(self) -> float:
        """Time spent in this loop, with that before a resume."""
        return self.earlier_seconds + time.perf_counter() - self._started

    def run(self) -> torch.nn.Module:
        runner = self.runner
        first, last = self.iter * runner.accumulation, self.max_iters * runner.accumulation
        self.dataloader.sampler.batches = range(first, last)
        runner.optim_wrapper.initialize_count_status(runner.model, first, last)
        runner.model.train()
        self._started = time.perf_counter()
        with self.stop_request.listening(), closing(iter(self.dataloader)) as batches:
            runner.call_hook("before_train")
            runner.call_hook("before_train_epoch")
            try:
                self._validate_if_due()  # a step's checkpoint is written before its validation
                while self.iter < self.max_iters and not self.stop_training:
                    self._step(batches)
                    self.stop_request.check()
                    self._validate_if_due()
            except Stopped:
                runner.call_hook("on_stop")
                raise
            runner.call_hook("after_train_epoch")
            runner.call_hook("after_train")
        return runner.model

    def _step(self, batches: Iterator[Batch]) -> None:
        runner = self.runner
        for part in range(runner.accumulation):
            batch = replace(next(batches), progress=self.iter / self.max_iters)
            if part == 0:
                runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=batch)
            _seed_globals(batch.plan.seed)
            terms = runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper)
            self.meter.add(terms, self.iter + 1)
        runner.call_hook("after_train_iter", batch_idx=self.iter, data_batch=batch, outputs=terms)
        self.iter += 1

    def _validate_if_due(self) -> None:
        regular = self.iter >= max(self.val_begin, 1) and self.iter % self.val_interval == 0
        if self.runner.val_loop is not None and (regular or self.iter == self.max_iters):
            self.meter.check()
            self.runner.val_loop.run(self.stop_request)
            self.runner.model.train()


@LOOPS.register_module()
class StoppableValLoop(ValLoop):
    """Validates with rank 0's BatchNorm statistics, which are the ones that get saved."""

    def run(self, stop_request: StopRequest | None = None) -> dict[str, float]:
        runner = self.runner
        stop_request = stop_request or StopRequest()
        runner.call_hook("before_val")
        runner.call_hook("before_val_epoch")
        try:
            runner.model.eval()
            for buffer in runner.module.classifier.buffers():
                broadcast(buffer)
            with closing(iter(self.dataloader)) as batches:
                for number, batch in enumerate(batches):
                    if stop_request.received:
                        break
                    self.run_iter(number, batch)
            stop_request.check()
            metrics = self.evaluator.evaluate(len(self.dataloader.dataset))
            runner.call_hook("after_val_epoch", metrics=metrics)
        except Stopped:
            for hook in runner.hooks:
                if isinstance(hook, EMAHook):  # it swaps the trained weights back only here, and they are saved next
                    hook.after_val_epoch(runner)
            raise
        finally:
            runner.call_hook("after_val")
        return metrics
