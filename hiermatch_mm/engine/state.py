"""Copies a running run into a checkpoint, and back."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from hiermatch_mm import __version__
from hiermatch_mm.engine.checkpoint import FORMAT, VERSION, Checkpoint, load_weights
from hiermatch_mm.engine.resume import describe_labels, require_same_labels
from hiermatch_mm.errors import HierMatchError, require

if TYPE_CHECKING:
    from hiermatch_mm.engine.runner import HierMatchRunner


def capture(runner: "HierMatchRunner", step: int, resumable: bool) -> Checkpoint:
    """Return the run's state after `step` steps. Hooks add theirs in `before_save_checkpoint`."""
    model, cfg = runner.module, runner.cfg.to_dict()
    weights = model.state_dict()
    for name, value in model.classifier.state_dict().items():
        require(torch.isfinite(value).all(), f"{name} is not finite after step {step}, so the step was not saved.")
    preprocessing = cfg.get("data_preprocessor") or {}
    checkpoint: Checkpoint = {
        "meta": {
            "format": FORMAT,
            "version": VERSION,
            "release": __version__,
            "iter": step,
            "seed": runner.cfg.randomness.seed,
            "hierarchy": model.hierarchy.to_dict(),
            "image_shape": model.image_shape,
            "model": cfg["model"] | {"data_preprocessor": preprocessing | model.data_preprocessor.statistics},
            "labels": describe_labels(runner.data),
            "labels_per_class": runner.data.train.labels.per_class(),
            "train_seconds": runner.train_loop.seconds,
            "config": cfg,
        },
        "state_dict": weights,
    }
    if resumable:
        checkpoint["training"] = {
            "optimizer": runner.optim_wrapper.state_dict(),
            "param_schedulers": [_without_functions(part.state_dict()) for part in runner.param_schedulers or ()],
        }
    runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)
    return checkpoint


def restore(runner: "HierMatchRunner", path: Path, checkpoint: Checkpoint) -> None:
    """Put the run back in a checkpoint's state. Hooks take theirs in `after_resume`."""
    meta, training, loop = checkpoint["meta"], checkpoint.get("training"), runner.train_loop
    if training is None:
        raise HierMatchError(f"{path} holds only weights. Resume from an iter_N.pth, or start from it with load_from.")
    require_same_labels(meta, runner.data, runner.cfg.randomness.seed, path)
    require(
        meta["iter"] <= loop.max_iters, f"{path} is past the end of this run: train_cfg.max_iters is {loop.max_iters}."
    )
    _require_same_recipe(meta["config"], runner.cfg.to_dict(), path)

    runner.call_hook("after_load_checkpoint", checkpoint=checkpoint)
    load_weights(runner.module, checkpoint["state_dict"] | training.get("raw_weights", {}), path)
    groups = runner.optim_wrapper.param_groups
    configured = [{key: value for key, value in group.items() if key != "params"} for group in groups]
    try:
        runner.optim_wrapper.load_state_dict(dict(training["optimizer"]))
    except ValueError as error:
        raise HierMatchError(f"Cannot resume {path}: its optimizer has other parameter groups.") from error
    # The config's settings win over the saved ones; a schedule keeps the place that it had reached.
    for group, settings in zip(runner.optim_wrapper.param_groups, configured, strict=True):
        for name in [key.removeprefix("initial_") for key in settings if key.startswith("initial_")]:
            was, now = group[f"initial_{name}"], settings[f"initial_{name}"]
            settings[name] = group[name] if was in (now, 0) else group[name] * now / was
        group.update(settings)
    for scheduler, state in zip(runner.param_schedulers or (), training["param_schedulers"], strict=True):
        scheduler.load_state_dict(state)
    loop.iter, loop.earlier_seconds = meta["iter"], meta["train_seconds"]
    runner.call_hook("after_resume", checkpoint=checkpoint, path=path)
    runner.logger.info(f"Resumed from {path} at step {loop.iter}.")


def _without_functions(state: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in state.items() if not callable(value)}


def _require_same_recipe(was: dict[str, Any], now: dict[str, Any], path: Path) -> None:
    """Saved state means nothing to another kind of algorithm, optimizer or schedule."""

    def kinds(cfg: dict[str, Any]) -> dict[str, str]:
        schedulers = cfg.get("param_scheduler") or []
        parts = {
            "algorithm": [cfg["model"]["algorithm"]],
            "optimizer": [cfg["optim_wrapper"]["optimizer"]],
            "schedule": schedulers if isinstance(schedulers, list) else [schedulers],
        }
        return {
            name: " + ".join(getattr(part["type"], "__name__", part["type"]) for part in chain) or "none"
            for name, chain in parts.items()
        }

    for (name, before), after in zip(kinds(was).items(), kinds(now).values(), strict=True):
        require(before == after, f"Cannot resume {path}: its {name} was {before}, and the config's is {after}.")
