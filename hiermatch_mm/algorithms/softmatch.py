"""SoftMatch (Chen et al., 2023)."""

import torch
from torch import nn

from hiermatch_mm.algorithms.base import Algorithm, Network, Terms
from hiermatch_mm.algorithms.pseudo_labels import PseudoLabeller, likeliest
from hiermatch_mm.algorithms.running import RunningMean
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, ViewBatch


@MODELS.register_module()
class SoftMatch(Algorithm):
    """Trusts a pseudo-label fully from the running mean confidence up, and less along a Gaussian below it.

    The Gaussian's width is the confidence's running deviation over `sharpness`. `align` takes the
    place of the original's alignment, which assumes balanced classes.
    """

    unlabelled_views = ("weak", "strong")

    def __init__(
        self,
        hierarchy: Hierarchy,
        sharpness: float = 2.0,
        lambda_u: float = 1.0,
        restrict: bool = False,
        align: bool = True,
        momentum: float = 0.99,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(hierarchy)
        self.sharpness = sharpness
        self.labeller = PseudoLabeller(hierarchy, lambda_u, restrict, align, momentum, label_smoothing)
        self.moments = nn.ModuleList(RunningMean(2, momentum) for _ in hierarchy.levels)

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        confidence, targets = likeliest(self.labeller(network, batch.unlabelled))
        powers = torch.stack([confidence, confidence.square()], dim=2)
        weights = batch.unlabelled.weights
        mean, square = torch.stack([run(powers[:, at], weights[:, at]) for at, run in enumerate(self.moments)], dim=1)
        variance = (square - mean.square()).clamp(min=1e-8)
        mask = torch.exp(-((confidence - mean).clamp(max=0) * self.sharpness).square() / (2 * variance))
        return self.labeller.terms(network, batch, confidence, targets, mask)[0]
