"""Heads map features `[n, features]` to a list of log-probabilities `[n, classes]`, coarse to fine."""

from hiermatch_mm.models.heads.centred import CentredHead
from hiermatch_mm.models.heads.marginal import MarginalHead
from hiermatch_mm.models.heads.per_level import PerLevelHead
from hiermatch_mm.models.heads.split import SplitHead

__all__ = ["CentredHead", "MarginalHead", "PerLevelHead", "SplitHead"]
