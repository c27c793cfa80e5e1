"""A run's length, rates and schedules, in steps or in epochs."""

import math
from typing import Any

import numpy as np

from hiermatch_mm.engine.base import BaseRunner
from hiermatch_mm.engine.compat import lend_find_loader
from hiermatch_mm.errors import blame, require
from hiermatch_mm.optim.schedulers import step_through
from hiermatch_mm.registry import PARAM_SCHEDULERS

_STOCK_LOOPS = {
    "train_cfg": ("StepLoop", "IterBasedTrainLoop", "EpochBasedTrainLoop"),
    "val_cfg": ("StoppableValLoop", "ValLoop"),
    "test_cfg": ("TestLoop",),
}


def loop_settings(section: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Put our loop in the place of a stock one, which could neither stop between steps nor resume exactly."""
    ours, *stock = _STOCK_LOOPS[section]
    settings = {**settings, "type": ours} if settings.get("type") in (None, *stock) else dict(settings)
    if section == "train_cfg":
        agrees = settings.pop("by_epoch", None) in (None, counts_epochs(settings))
        require(agrees, "train_cfg.by_epoch must be True with max_epochs, and False without it.")
    return settings


def counts_epochs(train_cfg: dict[str, Any]) -> bool:
    return train_cfg.get("max_epochs") is not None


def build_optimization(runner: BaseRunner) -> None:
    """Build the optimizer and its schedules, with errors that name the setting."""
    with (
        blame("optim_wrapper", NotImplementedError),
        lend_find_loader(),
        runner.file_log_only(),
    ):  # it logs a line per parameter
        runner.optim_wrapper = wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    if (scaling := runner.cfg.get("auto_scale_lr") or {}).get("enable"):  # mmengine's rule knows no accumulation
        require(scaling.get("base_batch_size"), "--auto-scale-lr needs auto_scale_lr.base_batch_size.")
        ratio = runner.global_batch_size / scaling["base_batch_size"]
        runner.logger.info(f"The learning rate is scaled by {ratio:g} for the global batch.")
        for group in wrapper.param_groups:
            group["lr"] *= ratio
    if schedules := runner.param_schedulers:
        with blame("param_scheduler"):
            parts = [
                _schedule(runner, part) for part in (schedules if isinstance(schedules, list | tuple) else [schedules])
            ]
            runner.param_schedulers = runner.build_param_scheduler(parts)
        adaptive = any(getattr(part, "need_val_args", False) for part in runner.param_schedulers)
        require(not adaptive, "A param_scheduler that follows validation scores cannot be resumed, and is not offered.")


def planned_rates(runner: BaseRunner) -> np.ndarray:
    """Return `[steps, parameter groups]`: the rates that a fresh runner would train with. This uses it up."""
    build_optimization(runner)
    rates = []
    for _ in step_through(runner.param_schedulers or (), runner.max_iters, runner.train_loop.epoch_length):
        rates.append([group["lr"] for group in runner.optim_wrapper.optimizer.param_groups])
    return np.array(rates)


def _schedule(runner: BaseRunner, settings: dict[str, Any]) -> dict[str, Any]:
    """A schedule counts what the run does, unless it says otherwise. `CosineLR` is smooth in any run."""
    kind = settings["type"] if callable(settings["type"]) else PARAM_SCHEDULERS.get(settings["type"])
    in_epochs = counts_epochs(runner.cfg.train_cfg) and not kind.__module__.startswith("hiermatch_mm")
    settings = {"by_epoch": in_epochs or bool(settings.get("convert_to_iter_based")), **settings}
    loop = runner.train_loop
    return {
        "end": math.ceil(loop.max_iters / loop.epoch_length) if settings["by_epoch"] else loop.max_iters,
        **settings,
    }
