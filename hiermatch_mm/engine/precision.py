"""Where a run computes in bfloat16."""

from dataclasses import dataclass
from functools import cache

import torch
from mmengine.config import Config


@dataclass(frozen=True)
class CpuSettings:
    """A config's `cpu`, which applies only to runs on a CPU.

    Attributes:
        amp: Train the backbone in bfloat16, on processors that have bfloat16.
    """

    amp: bool = False


@cache
def has_bfloat16(device_type: str) -> bool:
    """Whether the hardware multiplies in bfloat16. PyTorch also emulates it, more slowly than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def wants_amp(cfg: Config, device_type: str) -> bool:
    """Whether this device should train in bfloat16. Unlike `model.amp`, that is not saved with the model."""
    section = "gpu" if device_type == "cuda" else "cpu"
    return (cfg.get(section) or {}).get("amp", False) and has_bfloat16(device_type)
