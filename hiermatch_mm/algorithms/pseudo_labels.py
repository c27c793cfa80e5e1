"""What FixMatch and its successors share: making pseudo-labels, and training on them."""

import math

import torch
from torch import Tensor, nn

from hiermatch_mm.algorithms.alignment import Alignment
from hiermatch_mm.algorithms.base import (
    Network,
    PseudoLabels,
    Terms,
    cross_entropy,
    forward_together,
    predict,
    weighted_mean,
)
from hiermatch_mm.errors import require
from hiermatch_mm.models.losses import CrossEntropy, Loss
from hiermatch_mm.structures import UNKNOWN, Hierarchy, Rows, ViewBatch

_ROWS_AT_A_TIME = 8  # convolutions are prepared anew for each size of batch, so keep the sizes few


class PseudoLabeller(nn.Module):
    """Makes pseudo-labels from the first view of the unlabelled images, and trains their second view.

    Args:
        lambda_u: The weight of the unsupervised loss.
        restrict: Choose only among the descendants of an image's known label.
        align: Correct pseudo-labels towards the class shares that the labels suggest.
        momentum: Of the running mean that alignment uses.
        label_smoothing: Of the real labels.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        lambda_u: float,
        restrict: bool,
        align: bool,
        momentum: float,
        label_smoothing: float,
    ) -> None:
        super().__init__()
        require(lambda_u >= 0, f"lambda_u cannot be negative, got {lambda_u}.")
        self.hierarchy, self.lambda_u, self.restrict = hierarchy, lambda_u, restrict
        require(0 <= label_smoothing < 1, f"label_smoothing must be from 0 to below 1, not {label_smoothing}.")
        self.label_smoothing = label_smoothing
        self.label_loss: Loss = CrossEntropy(hierarchy)
        self.alignment = Alignment(hierarchy, momentum) if align else None
        for level in range(1, hierarchy.depth):
            self.register_buffer(f"parents_{level}", torch.tensor(hierarchy.parents[level]), persistent=False)

    def forward(self, network: Network, rows: Rows) -> list[Tensor]:
        """Return the predicted probabilities `[n, classes]` per level."""
        return self.refine(predict(network, rows.views[0], self.hierarchy), rows)

    def refine(self, levels: list[Tensor], rows: Rows) -> list[Tensor]:
        """Turn log-probabilities into probabilities, restricted and aligned if that was asked for."""
        if self.restrict:
            levels = self._restricted(levels, rows.labels)
        if self.alignment is not None:
            factors = self.alignment([level.softmax(dim=1) for level in levels], rows.weights)
            levels = [level + factor for level, factor in zip(levels, factors, strict=True)]
        return [level.softmax(dim=1) for level in levels]

    def terms(
        self,
        network: Network,
        batch: ViewBatch,
        confidence: Tensor,
        targets: Tensor,
        mask: Tensor,
        skip_failed: bool = False,
    ) -> tuple[Terms, list[Tensor]]:
        """Return the losses, and the log-probabilities of the second view.

        `PseudoLabels` describes `confidence`, `targets` and `mask`.
        With `skip_failed`, rows that add no loss at any level are left out of the second view.
        """
        pseudo_labels = PseudoLabels(confidence, targets, mask)
        labelled, unlabelled = batch.labelled, batch.unlabelled
        strong, weights = unlabelled.views[1], unlabelled.weights * mask
        if skip_failed:
            rows = rows_with_weight(weights)
            strong, targets, weights = strong[rows], targets[rows], weights[rows]
        on_labelled, on_strong = forward_together(network, labelled.views[0], strong)
        return {
            "loss_sup": self.label_loss(on_labelled, labelled.labels, labelled.weights, self.label_smoothing),
            "loss_unsup": self.lambda_u * cross_entropy(on_strong, targets, weights),
            "pass_rate": weighted_mean(mask, unlabelled.weights),
            "pseudo_labels": pseudo_labels,
        }, on_strong

    def _restricted(self, levels: list[Tensor], labels: Tensor) -> list[Tensor]:
        """A class stays possible if its parent is, and the row's label at that level does not rule it out."""
        restricted, possible = [], None
        for level, log_probs in enumerate(levels):
            label = labels[:, level, None]
            here = (label == UNKNOWN) | (label == torch.arange(log_probs.shape[1], device=label.device))
            possible = here if possible is None else here & possible[:, getattr(self, f"parents_{level}")]
            restricted.append(log_probs.masked_fill(~possible, -torch.inf))
        return restricted


def rows_with_weight(weights: Tensor) -> Tensor:
    """Return those rows, and a few others to round their number up. This waits for the device."""
    needed = weights.any(dim=1)
    count = math.ceil(int(needed.sum()) / _ROWS_AT_A_TIME) * _ROWS_AT_A_TIME
    return needed.int().argsort(descending=True, stable=True)[:count]


def likeliest(probs: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return each row's highest probability and its class, both `[n, levels]`."""
    confidences, classes = zip(*(level.max(dim=1) for level in probs), strict=True)
    return torch.stack(confidences, dim=1), torch.stack(classes, dim=1)
