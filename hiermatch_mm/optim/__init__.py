"""Optimizers and schedules."""

from hiermatch_mm.optim.muon import FilterMuon
from hiermatch_mm.optim.optimizer import GroupedOptimWrapperConstructor
from hiermatch_mm.optim.schedulers import CosineLR
from hiermatch_mm.optim.sgd import SGD

__all__ = ["SGD", "CosineLR", "FilterMuon", "GroupedOptimWrapperConstructor"]
