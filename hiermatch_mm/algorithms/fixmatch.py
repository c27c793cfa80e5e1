"""FixMatch (Sohn et al., 2020)."""

import torch

from hiermatch_mm.algorithms.base import (
    Algorithm,
    Network,
    Terms,
    cross_entropy,
    forward_together,
    guess,
    weighted_mean,
)
from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, ViewBatch


@MODELS.register_module()
class FixMatch(Algorithm):
    """Trains a strong view on the weak view's class, where its probability reaches `threshold`.

    Rows under the threshold count as zero in the mean.
    """

    unlabelled_views = ("weak", "strong")

    def __init__(self, hierarchy: Hierarchy, threshold: float = 0.95, lambda_u: float = 1.0) -> None:
        super().__init__(hierarchy)
        require(0 <= threshold <= 1, f"FixMatch's threshold must be from 0 to 1, not {threshold}.")
        require(lambda_u >= 0, f"lambda_u cannot be negative, got {lambda_u}.")
        self.threshold, self.lambda_u = threshold, lambda_u

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        labelled, unlabelled = batch.labelled, batch.unlabelled
        weak, strong = unlabelled.views

        best = [level.max(dim=1) for level in guess(network, weak, self.hierarchy)]
        targets = torch.stack([level.indices for level in best], dim=1)
        passed = torch.stack([level.values for level in best], dim=1) >= self.threshold

        on_labelled, on_strong = forward_together(network, labelled.views[0], strong)
        return {
            "loss_sup": cross_entropy(on_labelled, labelled.labels, labelled.weights),
            "loss_unsup": self.lambda_u * cross_entropy(on_strong, targets, unlabelled.weights * passed),
            "pass_rate": weighted_mean(passed, unlabelled.weights),
        }
