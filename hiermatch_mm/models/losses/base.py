"""What a loss is, and the plain one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy


class Loss(nn.Module, ABC):
    """States what each possible label would cost. Hard, smoothed and mixed labels then all follow from that.

    A `prepare` method is given the training `LabelTable` before the first step.

    Args:
        hierarchy: The dataset's whole tree, even if a budget trains only its finest levels.

    Attributes:
        was_used: Whether an algorithm has asked for it.
    """

    lineages: Tensor

    def __init__(self, hierarchy: Hierarchy) -> None:
        super().__init__()
        self.hierarchy, self.was_used = hierarchy, False
        self.register_buffer("lineages", torch.from_numpy(hierarchy.lineages()), persistent=False)

    @abstractmethod
    def costs(self, log_probs: Tensor, level: int) -> Tensor:
        """Map a level's log-probabilities `[n, classes]` to each image's loss if its label were each class."""

    def by_level(self, levels: Sequence[Tensor]) -> list[Tensor]:
        """Return the costs of each of a model's levels, which are the tree's finest."""
        self.was_used, first = True, self.hierarchy.depth - len(levels)
        return [self.costs(log_probs, level) for level, log_probs in enumerate(levels, start=first)]

    def forward(self, levels: Sequence[Tensor], labels: Tensor, weights: Tensor, smoothing: float = 0.0) -> Tensor:
        """Return each level's loss. `weighted_costs` describes the arguments."""
        return weighted_costs(self.by_level(levels), labels, weights, smoothing)

    def ancestors(self, level: int) -> Tensor:
        """Return `[level + 1, classes]`: the ancestors of that level's classes from the top, and then themselves."""
        ancestors = self.lineages.new_empty(self.hierarchy.sizes[level], level + 1)
        ancestors[self.lineages[:, level]] = self.lineages[:, : level + 1]
        return ancestors.T


@MODELS.register_module()
class CrossEntropy(Loss):
    """The default: -log p(label)."""

    def costs(self, log_probs: Tensor, level: int) -> Tensor:
        return -log_probs


def weighted_costs(costs: Sequence[Tensor], labels: Tensor, weights: Tensor, smoothing: float = 0.0) -> Tensor:
    """Return each level's weighted sum of its labels' costs. `labels` and `weights` are `[n, levels]`; -1 must weigh 0.

    `smoothing` is the share of each label that is spread over all classes of its level.
    """
    labels = labels.clamp(min=0)
    picked = torch.cat([level.gather(1, labels[:, at, None]) for at, level in enumerate(costs)], dim=1)
    if smoothing:
        picked = picked.lerp(torch.stack([level.mean(dim=1) for level in costs], dim=1), smoothing)
    return (picked * weights).sum(dim=0)
