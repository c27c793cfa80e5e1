"""The soft labels of Bertinetto et al. (2020)."""

import math

import torch
from torch import Tensor

from hiermatch_mm.errors import require
from hiermatch_mm.models.losses.base import Loss
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy


@MODELS.register_module()
class SoftTreeLabels(Loss):
    """The cross-entropy to a target that gives each class a share in proportion to `exp(-beta * distance)`.

    The distance is the height of the ancestor that it shares with the label, over the height of the root.

    Args:
        beta: The larger it is, the nearer the target is to the label alone.
    """

    def __init__(self, hierarchy: Hierarchy, beta: float = 10.0) -> None:
        super().__init__(hierarchy)
        require(beta >= 0, f"SoftTreeLabels' beta cannot be negative, got {beta}.")
        self.beta = beta

    def costs(self, log_probs: Tensor, level: int) -> Tensor:
        return -self._spread(log_probs, level) / self._spread(torch.ones_like(log_probs[:1]), level)

    def _spread(self, values: Tensor, level: int) -> Tensor:
        """Multiply by the table of exp(-beta * distance) without making it, as sums over each ancestor's classes."""
        weights = [math.exp(-self.beta * (1 - depth / (level + 1))) for depth in range(level + 2)]
        spread = weights[0] * values.sum(dim=1, keepdim=True)
        for at, ancestors in enumerate(self.ancestors(level)):
            sums = values.new_zeros(len(values), self.hierarchy.sizes[at]).index_add(1, ancestors, values)
            spread = spread + (weights[at + 1] - weights[at]) * sums[:, ancestors]
        return spread
