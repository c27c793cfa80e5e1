"""One classifier for all levels (Su and Maji, 2021)."""

import torch
from torch import Tensor, nn

from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy


@MODELS.register_module()
class MarginalHead(nn.Module):
    """Classifies the finest level from all features. A coarser class gets the sum over its children."""

    def __init__(self, in_features: int, hierarchy: Hierarchy) -> None:
        super().__init__()
        self.sizes = hierarchy.sizes
        self.classifier = nn.Linear(in_features, self.sizes[-1])
        for level in range(1, hierarchy.depth):
            self.register_buffer(f"parents_{level}", torch.tensor(hierarchy.parents[level]), persistent=False)

    def forward(self, features: Tensor) -> list[Tensor]:
        levels = [
            self.classifier(features).log_softmax(dim=1, dtype=torch.promote_types(features.dtype, torch.float32))
        ]
        for level in range(len(self.sizes) - 1, 0, -1):
            levels.insert(0, sum_siblings(levels[0], getattr(self, f"parents_{level}"), self.sizes[level - 1]))
        return levels


def sum_siblings(log_probs: Tensor, parents: Tensor, size: int) -> Tensor:
    """A log-sum-exp per parent. Each is shifted by its own largest child, so none underflows."""
    index = parents.expand_as(log_probs)
    empty = log_probs.new_zeros(log_probs.shape[0], size)
    largest = (empty - torch.inf).scatter_reduce(1, index, log_probs.detach(), "amax")
    return empty.scatter_add(1, index, (log_probs - largest.gather(1, index)).exp()).log() + largest
