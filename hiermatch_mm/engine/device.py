"""Choosing the device to train on, and compiling only where that does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.config import Config

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.devices import choose_device
from hiermatch_mm.engine.precision import strides_over_one_pixel, wants_amp
from hiermatch_mm.errors import HierMatchError, blame, did_you_mean, first_line, require


def training_device(name: str | None) -> torch.device:
    device = choose_device(name)
    require(device.type in ("cpu", "cuda", "mps"), f"Training runs on cpu, cuda or mps, not on {name}.")
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return device


def set_up_model(model: HierMatch, cfg: Config, device: torch.device, compiling: Any) -> str | None:
    """Give a model its precision, and compile it if that is asked for. Returns why it could not be compiled."""
    for key in ("activation_checkpointing", "efficient_conv_bn_eval"):
        names, modules = cfg.get(key) or (), dict(model.named_modules())
        for name in {names} - modules.keys() if isinstance(names, str) else set(names) - modules.keys():
            raise HierMatchError(f"{key}: the model has no part '{name}'. {did_you_mean(name, modules)}")
    model.classifier.suit(device)
    amp = wants_amp(cfg, device.type)
    model.classifier.amp_in_training = amp and not (device.type == "cpu" and strides_over_one_pixel(model))
    options = compiling if isinstance(compiling, dict) else {}
    if compiling and (cause := cannot_compile(device, options)):
        return cause
    if compiling:
        model.classifier.compile(**options)
    return None


@contextmanager
def sync_batch_norm(model: torch.nn.Module, cfg: Config) -> Iterator[None]:
    """Apply `sync_bn` in place, and hide it from mmengine, whose conversion drops the activations in timm's layers."""
    if wanted := cfg.get("sync_bn"):
        from timm.layers import convert_sync_batchnorm

        convert_sync_batchnorm(model)
        cfg.sync_bn = None
    try:
        yield
    finally:
        if wanted:
            cfg.sync_bn = wanted


def cannot_compile(device: torch.device, options: dict[str, Any]) -> str | None:
    """Compile a trivial function, and say what was missing if that fails: Triton, or a C compiler."""
    with blame("compile"):
        probe = torch.compile(lambda values: values + 1, **options)
    try:
        probe(torch.ones(2, device=device))
    except Exception as error:  # which one depends on the release of PyTorch
        return first_line(getattr(error, "inner_exception", error))
    return None
