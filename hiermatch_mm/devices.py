"""Choosing a device that works, and what it can compute in."""

import os
import shutil
import warnings
from functools import cache

import torch

from hiermatch_mm.errors import HierMatchError, Notice, first_line

_INSTALL_ADVICE = "Install the build of PyTorch that suits the card and its driver, from pytorch.org/get-started."


def named_device(name: str | None) -> str | None:
    """Return the device that the user asked for, here or in HIERMATCH_DEVICE."""
    return name or os.environ.get("HIERMATCH_DEVICE") or None


def choose_device(name: str | None = None) -> torch.device:
    """Return the device of that name. By default it is a GPU, if there is one that PyTorch can compute on."""
    if (name := named_device(name)) is None:
        if torch.cuda.is_available() or torch.backends.mps.is_available():
            try:
                return choose_device("cuda" if torch.cuda.is_available() else "mps")
            except HierMatchError as error:
                warnings.warn(f"{error} Running on the CPU instead.", Notice, stacklevel=2)
        elif cause := unusable_card():
            warnings.warn(f"{cause} Running on the CPU instead.", Notice, stacklevel=2)
        return torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise HierMatchError(f"There is no device '{name}'. Choose cpu, cuda, cuda:N or mps.") from None
    try:
        torch.ones(1, device=device).add(1).cpu()  # a card can be visible, though this build has no kernels for it
    except Exception as error:  # each backend has its own
        advice = f" {_INSTALL_ADVICE}" if device.type == "cuda" and shutil.which("nvidia-smi") else ""
        raise HierMatchError(f"PyTorch cannot compute on {name}: {first_line(error)}.{advice}") from error
    return device


def unusable_card() -> str | None:
    """If NVIDIA's driver is installed and PyTorch sees no card, say why. Hidden cards do not count."""
    if torch.cuda.is_available() or not shutil.which("nvidia-smi") or os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if torch.version.cuda is None:
        return f"This machine has NVIDIA's driver, but this build of PyTorch is for CPUs only. {_INSTALL_ADVICE}"
    cause = f"PyTorch finds no GPU, perhaps because NVIDIA's driver is too old for its CUDA {torch.version.cuda}."
    return f"{cause} {_INSTALL_ADVICE}"


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has an exception of its own for that."""
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))


@cache
def has_bfloat16(device_type: str) -> bool:
    """Whether the hardware multiplies in bfloat16. PyTorch also emulates it, more slowly than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()
