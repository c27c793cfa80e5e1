"""Training and validation loops that can stop at any step and go on from it."""

import math
import random
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import torch
from mmengine.dist import broadcast
from mmengine.hooks import EMAHook, LoggerHook
from mmengine.runner import BaseLoop, ValLoop
from torch import Tensor

from hiermatch_mm.engine.base import BaseRunner
from hiermatch_mm.engine.hooks.logger import LevelLoggerHook
from hiermatch_mm.engine.losses import LossMeter, Steps
from hiermatch_mm.engine.signals import Stopped, StopRequest
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.registry import LOOPS
from hiermatch_mm.structures import Batch

_LOG_INTERVAL = 100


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

    With gradient accumulation, a step is several batches. Unlike mmengine's loops, this one resumes at any
    step without replaying batches. On a signal it calls the hooks' `on_stop`.

    Args:
        max_epochs: Takes the place of `max_iters`. `val_interval` and `val_begin` then count epochs, each of
            which is one pass over the finest labels.
        val_begin: With 0, the first weights are validated too.

    Attributes:
        logged: At a log step, the losses of each step since the last one, and else nothing.
    """

    def __init__(
        self,
        runner: BaseRunner,
        dataloader: dict[str, Any],
        max_iters: int | None = None,
        val_interval: int | None = None,
        val_begin: int = 1,
        max_epochs: int | None = None,
    ) -> None:
        self.by_epoch = max_epochs is not None
        name, length = ("max_epochs", max_epochs) if self.by_epoch else ("max_iters", max_iters)
        if length is None or length < 1:
            raise HierMatchError(f"train_cfg.{name} must be at least 1, not {length}.")
        val_interval = (1 if self.by_epoch else 1000) if val_interval is None else val_interval
        require(val_interval > 0, f"train_cfg.val_interval must be at least 1, not {val_interval}.")
        super().__init__(runner, dataloader)
        self.dataloader.sampler.accumulation = runner.accumulation
        self.epoch_length = max(len(self.dataloader), 1)
        unit = self.epoch_length if self.by_epoch else 1
        self.max_iters, self.val_interval, self.val_begin = length * unit, val_interval * unit, val_begin * unit
        self.iter = self.epoch = self._taken = 0
        self.max_epochs = max_epochs or 1
        self.earlier_seconds = 0.0
        self.stop_training = False  # set by mmengine's EarlyStoppingHook
        self.stop_request = StopRequest()
        self.meter, self.logged = LossMeter(), Steps()
        self._started, self._first, self._norms = time.perf_counter(), 0, dict[str, Tensor]()

    @property
    def seconds(self) -> float:
        """Time spent in this loop, with that before a resume."""
        return self.earlier_seconds + time.perf_counter() - self._started

    @property
    def steps_taken(self) -> int:
        """As `iter`, but a step counts already in its own `after_train_iter`."""
        return max(self.iter, self._taken)

    def run(self) -> torch.nn.Module:
        runner = self.runner
        first, last = self.iter * runner.accumulation, self.max_iters * runner.accumulation
        self.dataloader.sampler.batches = range(first, last)
        runner.optim_wrapper.initialize_count_status(runner.model, first, last)
        runner.model.train()
        self._started = time.perf_counter()
        self._first = self.iter
        self._keep_gradient_norm()
        # Without anything that counts epochs, hooks see the whole run as one, as in mmengine's iteration loop.
        in_epochs = self.by_epoch or any(part.by_epoch for part in runner.param_schedulers or ())
        period = self.epoch_length if in_epochs else self.max_iters
        self.epoch, self.max_epochs = self.iter // period, math.ceil(self.max_iters / period)
        with self.stop_request.listening(), closing(iter(self.dataloader)) as batches:
            runner.call_hook("before_train")
            try:
                self._validate_if_due()  # a step's checkpoint is written before its validation
                while self.iter < self.max_iters and not self.stop_training:
                    if self.iter == self._first or self.iter % period == 0:
                        runner.call_hook("before_train_epoch")
                    self._step(batches)
                    if self.iter % period == 0:
                        runner.call_hook("after_train_epoch")
                        self.epoch += 1
                    self.stop_request.check()
                    self._validate_if_due()
            except Stopped:
                runner.call_hook("on_stop")
                raise
            runner.call_hook("after_train")
        return runner.model

    def _step(self, batches: Iterator[Batch]) -> None:
        runner, index = self.runner, self.iter % self.epoch_length if self.by_epoch else self.iter
        for part in range(runner.accumulation):
            batch = next(batches)
            if part == 0:
                runner.call_hook("before_train_iter", batch_idx=index, data_batch=batch)
            _seed_globals(batch.plan.seed)
            losses = runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper) | self._norms
            self._norms.clear()
            self.meter.add(losses, self.iter + 1)
        self._taken = self.iter + 1
        self.logged = self.meter.drain() if self._is_log_step(index) else {}
        runner.call_hook("after_train_iter", batch_idx=index, data_batch=batch, outputs=losses)
        self.iter += 1

    def _is_log_step(self, index: int) -> bool:
        """Whether any logger writes a line now. mmengine's may also write one as the first epoch ends."""
        loggers = [hook for hook in self.runner.hooks if isinstance(hook, LoggerHook)]
        if index + 1 == self.epoch_length and not all(isinstance(hook, LevelLoggerHook) for hook in loggers):
            return True
        counts = [(self.iter if isinstance(hook, LevelLoggerHook) else index, hook.interval) for hook in loggers]
        is_due = any((done + 1) % interval == 0 for done, interval in counts or [(self.iter, _LOG_INTERVAL)])
        return is_due or self.iter in (self._first, self.max_iters - 1)

    def _keep_gradient_norm(self) -> None:
        """Log the norm with the losses. Given it, the optimizer's wrapper would read it from the device at once."""
        wrapper = self.runner.optim_wrapper
        if (clip := getattr(wrapper, "clip_func", None)) is not None:

            def clip_quietly(*args: Any, **kwargs: Any) -> None:
                if (norm := clip(*args, **kwargs)) is not None:
                    self._norms[wrapper.grad_name] = norm

            wrapper.clip_func = clip_quietly

    def _validate_if_due(self) -> None:
        regular = self.iter >= self.val_begin and self.iter % self.val_interval == 0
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
