"""Mean Teacher (Tarvainen and Valpola, 2017)."""

import torch

from hiermatch_mm.algorithms.base import (
    Algorithm,
    Network,
    PseudoLabels,
    Terms,
    forward_together,
    linear_rampup,
    predict,
)
from hiermatch_mm.algorithms.pseudo_labels import likeliest
from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, ViewBatch


@MODELS.register_module()
class MeanTeacher(Algorithm):
    """Pulls the probabilities of one weak view towards the teacher's of another, by their squared difference.

    Args:
        decay: Of the teacher's moving average.
        lambda_u: The unsupervised weight once ramped up. The difference is averaged over the classes.
        rampup: The share of the run over which that weight rises from 0.
    """

    unlabelled_views = ("weak", "weak")

    def __init__(self, hierarchy: Hierarchy, decay: float = 0.99, lambda_u: float = 50.0, rampup: float = 0.4) -> None:
        super().__init__(hierarchy)
        require(lambda_u >= 0 and 0 <= rampup <= 1, "MeanTeacher needs lambda_u from 0, and rampup from 0 to 1.")
        self.teacher_decay, self.lambda_u, self.rampup = decay, lambda_u, rampup

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        assert network.teacher is not None
        labelled, unlabelled = batch.labelled, batch.unlabelled
        targets = [level.exp() for level in predict(network.teacher, unlabelled.views[0], self.hierarchy)]
        on_labelled, on_unlabelled = forward_together(network, labelled.views[0], unlabelled.views[1])
        pairs = zip(on_unlabelled, targets, strict=True)
        errors = torch.stack([(level.exp() - target).square().mean(dim=1) for level, target in pairs], dim=1)
        ramp = linear_rampup(batch.progress, self.rampup)
        return {
            "loss_sup": self.label_loss(on_labelled, labelled.labels, labelled.weights),
            "loss_unsup": self.lambda_u * ramp * (errors * unlabelled.weights).sum(dim=0),
            "pseudo_labels": PseudoLabels(*likeliest(targets), torch.ones_like(unlabelled.weights)),
        }
