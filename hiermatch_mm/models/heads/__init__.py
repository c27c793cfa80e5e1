"""Heads map features `[n, features]` to a list of log-probabilities `[n, classes]`, coarse to fine."""

from hiermatch_mm.models.heads.split import SplitHead

__all__ = ["SplitHead"]
