"""From any backbone and neck to one vector per image."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hiermatch_mm.errors import HierMatchError, blame
from hiermatch_mm.registry import MODELS


def build_backbone(
    backbone: dict[str, Any], neck: dict[str, Any] | None, input_shape: Sequence[int]
) -> tuple[nn.Module, nn.Module | None, int]:
    """Return the backbone, the neck and the length of their vectors."""
    with blame("model.backbone"):
        kind = backbone["type"] if callable(backbone["type"]) else MODELS.get(backbone["type"])
        shape = {"input_shape": tuple(input_shape)} if getattr(kind, "needs_input_shape", False) else None
        first = MODELS.build(backbone, default_args=shape)
    with blame("model.neck"):
        second = None if neck is None else MODELS.build(neck)
    both = nn.ModuleList([first] if second is None else [first, second]).eval()
    try:
        with torch.no_grad():
            length = pooled(first, second, torch.zeros(1, *input_shape)).shape[1]
    except (RuntimeError, AssertionError) as error:
        raise HierMatchError(f"The backbone cannot take inputs of shape {tuple(input_shape)}: {error}") from error
    both.train()
    return first, second, length


def pooled(backbone: nn.Module, neck: nn.Module | None, inputs: Tensor) -> Tensor:
    """Of several outputs the last is used. Feature maps and tokens are averaged."""
    outputs = backbone(inputs)
    if neck is not None:
        outputs = neck(outputs)
    while isinstance(outputs, (tuple, list)):  # torch 2.6 cannot compile a union of types
        outputs = outputs[-1]
    if outputs.ndim == 4:
        # Unlike mean(), this gives a gradient that is still channels-last.
        return torch.nn.functional.avg_pool2d(outputs, outputs.shape[2:]).flatten(1)
    return outputs.mean(dim=1) if outputs.ndim == 3 else outputs
