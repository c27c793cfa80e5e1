"""Losses on real labels, which `model.algorithm.loss` names."""

from hiermatch_mm.models.losses.base import CrossEntropy, Loss, weighted_costs
from hiermatch_mm.models.losses.hierarchical import HierarchicalCrossEntropy
from hiermatch_mm.models.losses.logit_adjusted import LogitAdjusted
from hiermatch_mm.models.losses.soft_labels import SoftTreeLabels

__all__ = ["CrossEntropy", "HierarchicalCrossEntropy", "LogitAdjusted", "Loss", "SoftTreeLabels", "weighted_costs"]
