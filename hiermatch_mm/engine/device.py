"""Choosing a device that works, and compiling only where that does."""

import warnings
from typing import Any

import torch

from hiermatch_mm.errors import HierMatchError, Notice, blame, require


def choose_device(name: str | None = None) -> torch.device:
    """Return the device of that name. By default it is a GPU, if there is one that PyTorch can compute on."""
    if name is None:
        if not torch.cuda.is_available():
            return torch.device("cpu")
        try:
            return choose_device("cuda")
        except HierMatchError as error:
            warnings.warn(f"{error} Running on the CPU instead.", Notice, stacklevel=2)
            return torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise HierMatchError(f"There is no device '{name}'. Choose cpu, cuda or cuda:N.") from None
    try:
        torch.ones(1, device=device).add(1).cpu()  # a card can be visible, though this build has no kernels for it
    except Exception as error:  # each backend has its own
        raise HierMatchError(f"PyTorch cannot compute on {name}: {_first_line(error)}.") from error
    return device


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
        return _first_line(getattr(error, "inner_exception", error))
    return None


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
