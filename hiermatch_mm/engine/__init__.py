"""The runner, loops, hooks and checkpoint files. Every workaround for mmengine lives here."""

from hiermatch_mm.engine.hooks import CpuAdviceHook, FusedEMAHook, LevelLoggerHook, SafeCheckpointHook
from hiermatch_mm.engine.loops import StepLoop, StoppableValLoop
from hiermatch_mm.engine.muon import FilterMuon
from hiermatch_mm.engine.optimizer import GroupedOptimWrapperConstructor
from hiermatch_mm.engine.runner import HierMatchRunner
from hiermatch_mm.engine.schedulers import CosineLR
from hiermatch_mm.engine.sgd import SGD

__all__ = [
    "SGD",
    "CosineLR",
    "CpuAdviceHook",
    "FilterMuon",
    "FusedEMAHook",
    "GroupedOptimWrapperConstructor",
    "HierMatchRunner",
    "LevelLoggerHook",
    "SafeCheckpointHook",
    "StepLoop",
    "StoppableValLoop",
]
