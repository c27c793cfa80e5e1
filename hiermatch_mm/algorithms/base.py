"""What an algorithm is, and the pieces that most are made of."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from hiermatch_mm.algorithms.network import Network
from hiermatch_mm.models.losses import CrossEntropy, Loss, weighted_costs
from hiermatch_mm.structures import Hierarchy, ViewBatch


class PseudoLabels(NamedTuple):
    """The unlabelled rows' likeliest classes `[n, levels]`, and the `mask` from 0 to 1 that scales their loss."""

    confidence: Tensor
    classes: Tensor
    mask: Tensor


Terms = dict[str, Any]
"""Named tensors, each `[levels]` or a scalar. All are logged; those with "loss" in their name add up to the
objective. "pseudo_labels" may hold `PseudoLabels`, which the report then shows."""


def is_loss(name: str) -> bool:
    """Whether a term is trained on, by mmengine's rule."""
    return "loss" in name


class Algorithm(nn.Module, ABC):
    """Declares the views that it needs, and turns them into losses for every level.

    Running state belongs in buffers, which are saved with the run. A constructor that has a `num_features` argument
    is given the features' width, and a `prepare` method is given the training `LabelTable` before the first step.

    Attributes:
        label_loss: The config's `model.algorithm.loss`, to be called on the labelled images.
        teacher_decay: If set, the model keeps a moving average of the classifier, as `network.teacher`.
    """

    labelled_views: Sequence[str] = ("weak",)
    unlabelled_views: Sequence[str] = ()
    teacher_decay: float | None = None

    def __init__(self, hierarchy: Hierarchy) -> None:
        super().__init__()
        self.hierarchy = hierarchy
        self.label_loss: Loss = CrossEntropy(hierarchy)

    @abstractmethod
    def forward(self, network: Network, batch: ViewBatch) -> Terms: ...


def forward_together(network: Network, first: Tensor, second: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Run two sets of views in one pass, so that BatchNorm sees them as one batch."""
    levels = network(torch.cat([first, second]))
    return [level[: len(first)] for level in levels], [level[len(first) :] for level in levels]


def predict(network: Network, views: Tensor, hierarchy: Hierarchy) -> list[Tensor]:
    """Return log-probabilities `[n, classes]` per level without gradient. There may be no views."""
    if not len(views):
        return [views.new_zeros(0, classes) for classes in hierarchy.sizes]
    with torch.no_grad():
        return network(views)


def cross_entropy(log_probs: Sequence[Tensor], targets: Tensor, weights: Tensor, smoothing: float = 0.0) -> Tensor:
    """Return each level's weighted sum, for pseudo-labels. `weighted_costs` describes the arguments."""
    return weighted_costs([-level for level in log_probs], targets, weights, smoothing)


def linear_rampup(progress: float, length: float) -> float:
    """Rise from 0 to 1 over that share of the run. With a length of 0 it is 1 throughout."""
    return min(progress / length, 1.0) if length else 1.0


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return each level's mean of `values` `[n, levels]`, or 0 where no row has weight."""
    return (values * weights).sum(dim=0) / weights.sum(dim=0).clamp(min=1e-12)
