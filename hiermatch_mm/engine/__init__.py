"""The runner, its loops and its hooks. Every workaround for mmengine lives here."""

from hiermatch_mm.engine.hooks import CpuAdviceHook, FusedEMAHook, LevelLoggerHook, SafeCheckpointHook
from hiermatch_mm.engine.loops import StepLoop, StoppableValLoop
from hiermatch_mm.engine.runner import HierMatchRunner

__all__ = [
    "CpuAdviceHook",
    "FusedEMAHook",
    "HierMatchRunner",
    "LevelLoggerHook",
    "SafeCheckpointHook",
    "StepLoop",
    "StoppableValLoop",
]
