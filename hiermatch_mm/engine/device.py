"""Choosing the device to train on, and compiling only where that does."""

from typing import Any

import torch

from hiermatch_mm.devices import choose_device
from hiermatch_mm.errors import blame, first_line, require


def training_device(name: str | None) -> torch.device:
    device = choose_device(name)
    require(device.type in ("cpu", "cuda"), f"Training runs on cpu or cuda, not on {name}.")
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)
    return device


def cannot_compile(device: torch.device, options: dict[str, Any]) -> str | None:
    """Compile a trivial function, and say what was missing if that fails: Triton, or a C compiler."""
    with blame("compile"):
        probe = torch.compile(lambda values: values + 1, **options)
    try:
        probe(torch.ones(2, device=device))
    except Exception as error:  # which one depends on the release of PyTorch
        return first_line(getattr(error, "inner_exception", error))
    return None
