"""Where a run computes in bfloat16."""

from dataclasses import dataclass

import torch
from mmengine.config import Config

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.devices import has_bfloat16


@dataclass(frozen=True)
class CpuSettings:
    """A config's `cpu`, which applies only to runs on a CPU.

    Attributes:
        amp: Train the backbone in bfloat16, on processors that have bfloat16.
    """

    amp: bool = False


def wants_amp(cfg: Config, device_type: str) -> bool:
    """Whether this device should train in bfloat16. Unlike `model.amp`, that is not saved with the model."""
    section = "cpu" if device_type == "cpu" else "gpu"
    return (cfg.get(section) or {}).get("amp", False) and has_bfloat16(device_type)


@torch.no_grad()
def strides_over_one_pixel(model: HierMatch) -> bool:
    """Whether a convolution does. On a CPU, PyTorch then gives its weights a garbage gradient in bfloat16."""
    sides: list[int] = []
    strided = [part for part in model.modules() if isinstance(part, torch.nn.Conv2d) and max(part.stride) > 1]
    hooks = [part.register_forward_pre_hook(lambda _, inputs: sides.extend(inputs[0].shape[2:])) for part in strided]
    model.eval()(model.data_preprocessor.for_test(torch.zeros(1, *model.image_shape, dtype=torch.uint8)))
    for hook in hooks:
        hook.remove()
    model.train()
    return 1 in sides
