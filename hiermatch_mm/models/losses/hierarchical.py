"""The hierarchical cross-entropy of Bertinetto et al. (2020)."""

import math

import torch
from torch import Tensor

from hiermatch_mm.errors import require
from hiermatch_mm.models.heads.marginal import sum_siblings
from hiermatch_mm.models.losses.base import Loss
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy


@MODELS.register_module()
class HierarchicalCrossEntropy(Loss):
    """Charges for each step down the label's path: `-sum over d of exp(-alpha * d) * log p(c_d | c_(d-1))`.

    c_d is the label's ancestor at depth d, where the root has depth 0. Its probability is the sum over its descendants.

    Args:
        alpha: How fast a step's weight falls with depth. With 0, this is the cross-entropy.
    """

    def __init__(self, hierarchy: Hierarchy, alpha: float = 0.1) -> None:
        super().__init__(hierarchy)
        require(alpha >= 0, f"HierarchicalCrossEntropy's alpha cannot be negative, got {alpha}.")
        self.alpha = alpha

    def costs(self, log_probs: Tensor, level: int) -> Tensor:
        costs, above = torch.zeros_like(log_probs), torch.zeros_like(log_probs)
        for at, ancestors in enumerate(self.ancestors(level)):
            here = sum_siblings(log_probs, ancestors, self.hierarchy.sizes[at])[:, ancestors]
            costs, above = costs - math.exp(-self.alpha * (at + 1)) * (here - above), here
        return costs
