"""Copies a running run into a checkpoint, and back."""

from pathlib import Path
from typing import Any

import torch

from hiermatch_mm import __version__
from hiermatch_mm.artifacts.checkpoint import FORMAT, VERSION, Checkpoint, load_weights, to_plain
from hiermatch_mm.artifacts.resume_rule import describe_labels, require_same_run
from hiermatch_mm.engine import distributed
from hiermatch_mm.engine.base import BaseRunner
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.optim.muon import FilterMuon, has_unit_filters
from hiermatch_mm.optim.schedulers import advance


def describe(runner: BaseRunner) -> dict[str, Any]:
    """Return the part of a checkpoint's `meta` that is the same at every step."""
    model, cfg = runner.module, runner.cfg.to_dict()
    preprocessing = cfg.get("data_preprocessor") or {}
    return {
        "format": FORMAT,
        "version": VERSION,
        "release": __version__,
        "seed": runner.cfg.randomness.seed,
        "hierarchy": model.hierarchy.to_dict(),
        "image_shape": model.image_shape,
        **({"keep_ratio": True} if model.keep_ratio else {}),
        "model": cfg["model"] | {"data_preprocessor": preprocessing | model.data_preprocessor.statistics},
        "files": runner.first_files,
        "labels": describe_labels(runner.data),
        "labels_per_class": runner.data.train.labels.per_class(),
        "config": cfg,
    }


def capture(runner: BaseRunner, step: int, resumable: bool) -> Checkpoint:
    """Return the run's state after `step` steps. Hooks add theirs in `before_save_checkpoint`."""
    for name, value in runner.module.classifier.state_dict().items():
        require(torch.isfinite(value).all(), f"{name} is not finite after step {step}, so the step was not saved.")
    meta = describe(runner) | {"iter": step, "train_seconds": runner.train_loop.seconds}
    checkpoint: Checkpoint = {"meta": meta, "state_dict": runner.module.state_dict()}
    if resumable:
        checkpoint["training"] = {
            "optimizer": runner.optim_wrapper.state_dict(),
            "param_schedulers": [_without_functions(part.state_dict()) for part in runner.param_schedulers or ()],
        }
    runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)
    return checkpoint


def take_statistics(runner: BaseRunner, checkpoint: Checkpoint) -> None:
    """Normalise images as the checkpoint's weights expect, unless the config says otherwise."""
    saved = checkpoint["meta"]["model"]["data_preprocessor"]
    runner.module.data_preprocessor.set_default_statistics(saved["mean"], saved["std"])


def start_afresh(runner: BaseRunner, loaded: Checkpoint | None) -> None:
    """Fit a new run to its first weights: those of `load_from` if it is given, and else the backbone's own."""
    classifier, optimizer = runner.module.classifier, runner.optim_wrapper.optimizer
    runner.module.prepare(runner.data.train.labels)  # loaded weights bring the class shares of other labels
    if isinstance(optimizer, FilterMuon):
        optimizer.spare(classifier.pretrained_parameters())
        if loaded:
            optimizer.spare(weight for weight in classifier.parameters() if not has_unit_filters(weight))


def require_resumable(runner: BaseRunner, path: Path, checkpoint: Checkpoint) -> None:
    """Make all the checks that need no image to be read."""
    if "training" not in checkpoint:
        raise HierMatchError(f"{path} holds only weights. Resume from an iter_N.pth, or start from it with load_from.")
    take_statistics(runner, checkpoint)
    distributed.on_main(lambda: require_same_run(checkpoint["meta"], to_plain(describe(runner)), path))
    steps = runner.max_iters
    require(checkpoint["meta"]["iter"] <= steps, f"{path} is past the end of this run: train_cfg.max_iters is {steps}.")


def restore(runner: BaseRunner, path: Path, checkpoint: Checkpoint) -> None:
    """Put the run back in a resumable checkpoint's state. Hooks take theirs in `after_resume`."""
    meta, training, loop = checkpoint["meta"], checkpoint["training"], runner.train_loop
    # mmengine's EMAHook saves the trained weights under its own key.
    theirs = {name.removeprefix("module."): value for name, value in checkpoint.get("ema_state_dict", {}).items()}
    raw = {name: theirs[name] for name in checkpoint["state_dict"] if name in theirs} | training.get("raw_weights", {})
    runner.call_hook("after_load_checkpoint", checkpoint=checkpoint)
    load_weights(runner.module, checkpoint["state_dict"] | raw, path)

    configured = [
        {key: value for key, value in group.items() if key != "params"} for group in runner.optim_wrapper.param_groups
    ]
    try:
        runner.optim_wrapper.load_state_dict(dict(training["optimizer"]))
    except ValueError as error:
        raise HierMatchError(f"Cannot resume {path}: its optimizer has other parameter groups.") from error
    for group, settings in zip(runner.optim_wrapper.param_groups, configured, strict=True):
        group.update(settings)  # the config's settings win over the saved ones
    advance(runner.param_schedulers or (), meta["iter"], loop.epoch_length)
    loop.iter, loop.earlier_seconds = meta["iter"], meta["train_seconds"]
    runner.call_hook("after_resume", checkpoint=checkpoint, path=path)
    runner.logger.info(f"Resumed from {path} at step {loop.iter}.")


def _without_functions(state: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in state.items() if not callable(value)}
