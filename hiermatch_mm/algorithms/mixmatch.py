"""MixMatch (Berthelot et al., 2019)."""

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.algorithms.base import Algorithm, Network, Terms, linear_rampup, predict
from hiermatch_mm.augment.transforms import beside
from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import UNKNOWN, Hierarchy, ViewBatch


@MODELS.register_module()
class MixMatch(Algorithm):
    """Mixes labelled and unlabelled rows, and their targets, once for all levels.

    A row's target at a level is its label if known there, and otherwise its sharpened pseudo-label.

    Args:
        temperature: T, which sharpens pseudo-labels.
        alpha: Mixing weights come from Beta(alpha, alpha).
        num_views: K, the weak views that a pseudo-label averages. Each is also a row to train on.
        lambda_u: The unsupervised weight once ramped up.
        rampup: The share of the run over which that weight rises from 0.
    """

    def __init__(
        self,
        hierarchy: Hierarchy,
        temperature: float = 0.5,
        alpha: float = 0.75,
        num_views: int = 2,
        lambda_u: float = 150.0,
        rampup: float = 1.0,
    ) -> None:
        super().__init__(hierarchy)
        require(min(temperature, alpha, num_views) > 0, "MixMatch's temperature, alpha and num_views must exceed 0.")
        require(lambda_u >= 0 and 0 <= rampup <= 1, "MixMatch needs lambda_u from 0, and rampup from 0 to 1.")
        self.temperature, self.alpha, self.lambda_u, self.rampup = temperature, alpha, lambda_u, rampup
        self.num_views = num_views
        self.labelled_views = self.unlabelled_views = ("weak",) * num_views

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        labelled, unlabelled = batch.labelled, batch.unlabelled
        inputs = torch.cat([labelled.views[0], *unlabelled.views])
        partners, own_share = (beside(inputs, drawn) for drawn in self.draw_mix(batch))

        def mix(rows: Tensor) -> Tensor:
            return torch.lerp(rows[partners], rows, own_share.to(rows.dtype).view(-1, *[1] * (rows.ndim - 1)))

        targets = [mix(level) for level in self._targets(network, batch)]
        count = len(labelled)
        levels, sup, unsup = network(mix(inputs)), [], []
        costs = self.label_loss.by_level([level[:count] for level in levels])
        for log_probs, cost, target in zip(levels, costs, targets, strict=True):
            sup.append((target[:count] * cost).sum(dim=1))
            unsup.append((log_probs[count:].exp() - target[count:]).square().mean(dim=1))

        ramp = linear_rampup(batch.progress, self.rampup)
        weights = unlabelled.weights.repeat(self.num_views, 1) / self.num_views
        return {
            "loss_sup": (torch.stack(sup, dim=1) * labelled.weights).sum(dim=0),
            "loss_unsup": self.lambda_u * ramp * (torch.stack(unsup, dim=1) * weights).sum(dim=0),
        }

    def draw_mix(self, batch: ViewBatch) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's partner and own share: one shuffle and one weight per group."""
        labelled, unlabelled = (np.repeat(np.arange(len(batch.groups)), rows) for rows in np.transpose(batch.groups))
        group_of = np.concatenate([labelled, np.tile(unlabelled, self.num_views)])
        partners = np.empty_like(group_of)
        for group in range(len(batch.groups)):
            rows = np.flatnonzero(group_of == group)
            partners[rows] = batch.rng.permutation(rows)
        drawn = batch.rng.beta(self.alpha, self.alpha, len(batch.groups))
        return partners, np.maximum(drawn, 1 - drawn).astype(np.float32)[group_of]

    def _targets(self, network: Network, batch: ViewBatch) -> list[Tensor]:
        """Return `[labelled + K * unlabelled, classes]` per level."""
        labelled, unlabelled = batch.labelled, batch.unlabelled
        start = len(labelled) - batch.num_coarse  # the rows before it need no pseudo-label
        views = [
            torch.cat([ours[start:], theirs]) for ours, theirs in zip(labelled.views, unlabelled.views, strict=True)
        ]
        labels = torch.cat([labelled.labels, unlabelled.labels])
        targets = []
        for level, probs in enumerate(map(torch.exp, predict(network, torch.cat(views), self.hierarchy))):
            classes = probs.shape[1]
            mean = probs.view(self.num_views, len(views[0]), classes).mean(dim=0)
            sharpened = torch.cat([probs.new_zeros(start, classes), (mean.log() / self.temperature).softmax(dim=1)])
            label = labels[:, level, None]
            target = torch.where(label == UNKNOWN, sharpened, label == torch.arange(classes, device=label.device))
            targets.append(torch.cat([target, target[len(labelled) :].repeat(self.num_views - 1, 1)]))
        return targets
