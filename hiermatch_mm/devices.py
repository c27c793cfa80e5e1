"""Choosing a device that works, and what it can compute in."""

import warnings
from functools import cache

import torch

from hiermatch_mm.errors import HierMatchError, Notice, first_line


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
        raise HierMatchError(f"PyTorch cannot compute on {name}: {first_line(error)}.") from error
    return device


@cache
def has_bfloat16(device_type: str) -> bool:
    """Whether the hardware multiplies in bfloat16. PyTorch also emulates it, more slowly than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()
