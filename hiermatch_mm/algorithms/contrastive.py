"""Contrastive learning with pseudo-labels, for runs in which few pseudo-labels are right."""

import torch
from torch import Tensor, nn

from hiermatch_mm.algorithms.base import Algorithm, Network, PseudoLabels, Terms, linear_rampup
from hiermatch_mm.algorithms.pseudo_labels import PseudoLabeller, likeliest
from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, ViewBatch


@MODELS.register_module()
class Contrastive(Algorithm):
    """Trains two strong views of an image to find each other in the batch, and to predict each other's class.

    The first loss is SimCLR's (Chen et al., 2020) in its decoupled form (Yeh et al., 2022), among one process's images.
    The second swaps soft pseudo-labels as SwAV does (Caron et al., 2020), so no pass is spent on targets alone.

    Args:
        temperature: Of the similarities.
        sharpening: The temperature of the pseudo-labels.
        lambda_c: The weight of the contrastive loss.
        start: The share of the run that has the contrastive loss alone, so that labels are learnt by heart later.
        rampup: The share of the rest over which the pseudo-labels' weight rises from 0 to `lambda_u`.
        width: Of the projected embeddings. `PseudoLabeller` describes the other arguments.
    """

    unlabelled_views = ("strong", "strong")

    def __init__(
        self,
        hierarchy: Hierarchy,
        num_features: int,
        temperature: float = 0.15,
        sharpening: float = 0.7,
        lambda_c: float = 1.0,
        lambda_u: float = 1.0,
        start: float = 0.0,
        rampup: float = 0.3,
        width: int = 128,
        restrict: bool = False,
        align: bool = True,
        momentum: float = 0.9,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(hierarchy)
        require(
            min(temperature, sharpening, width) > 0, "Contrastive's temperature, sharpening and width must exceed 0."
        )
        require(lambda_c >= 0 and 0 <= rampup <= 1, "Contrastive needs lambda_c from 0, and rampup from 0 to 1.")
        require(0 <= start < 1, f"Contrastive's start is a share of the run, below 1, not {start}.")
        self.temperature, self.sharpening, self.lambda_c = temperature, sharpening, lambda_c
        self.start, self.rampup = start, rampup
        self.labeller = PseudoLabeller(hierarchy, lambda_u, restrict, align, momentum, label_smoothing)
        self.projector = nn.Sequential(
            nn.Linear(num_features, 4 * width, bias=False),
            nn.BatchNorm1d(4 * width, track_running_stats=False),
            nn.ReLU(),
            nn.Linear(4 * width, width),
        )

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        labelled, rows, count = batch.labelled, batch.unlabelled, len(batch.labelled)
        features, levels = network.with_features(torch.cat([labelled.views[0], *rows.views]))
        smoothing = self.labeller.label_smoothing
        supervised = self.label_loss([level[:count] for level in levels], labelled.labels, labelled.weights, smoothing)
        if len(rows) < 2:
            return {"loss_sup": supervised}

        first, second = zip(*(level[count:].chunk(2) for level in levels), strict=True)
        costs = []
        for students, teachers in ((first, second), (second, first)):
            targets = self.labeller.refine([level.detach() / self.sharpening for level in teachers], rows)
            by_level = [-(target * student).sum(dim=1) for target, student in zip(targets, students, strict=True)]
            costs.append((torch.stack(by_level, dim=1) * rows.weights).sum(dim=0))
        progress = (batch.progress - self.start) / (1 - self.start)
        has_started, ramp = progress >= 0, linear_rampup(progress, self.rampup)
        confidence, classes = likeliest(targets)
        return {
            "loss_sup": has_started * supervised,
            "loss_unsup": has_started * self.labeller.lambda_u * ramp * (costs[0] + costs[1]) / 2,
            "loss_contrast": self._contrast(features[count:]),
            "pseudo_labels": PseudoLabels(confidence, classes, torch.ones_like(confidence)),
        }

    def _contrast(self, features: Tensor) -> Tensor:
        """The second half of the rows are further views of the first half's images, in the same order."""
        units, count = nn.functional.normalize(self.projector(features)), len(features) // 2
        similarities = units @ units.T / self.temperature
        images = torch.arange(len(units), device=units.device) % count
        to_others = similarities.masked_fill(images[:, None] == images, -torch.inf).logsumexp(dim=1)
        return self.lambda_c * (to_others.mean() - similarities.diagonal(count).mean())
