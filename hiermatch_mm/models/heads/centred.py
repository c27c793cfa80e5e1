"""A head on normalised features."""

from typing import Any

import torch
from torch import Tensor, nn

from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy

LENGTH = 10.0


@MODELS.register_module()
class CentredHead(nn.Module):
    """Gives another head the features less `centre`, at a fixed length."""

    centre: Tensor

    def __init__(self, in_features: int, hierarchy: Hierarchy, head: dict[str, Any]) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(in_features))
        self.head = MODELS.build(head, default_args={"in_features": in_features, "hierarchy": hierarchy})

    def forward(self, features: Tensor) -> list[Tensor]:
        return self.head(nn.functional.normalize(features - self.centre, dim=1) * LENGTH)
