"""The runner, its loops, hooks and metrics. Every workaround for mmengine lives here."""

from hiermatch_mm.engine.evaluator import BatchEvaluator
from hiermatch_mm.engine.hooks import CpuAdviceHook, FusedEMAHook, LevelLoggerHook, SafeCheckpointHook
from hiermatch_mm.engine.loops import StepLoop, StoppableValLoop
from hiermatch_mm.engine.metric import HierarchicalAccuracy
from hiermatch_mm.engine.runner import HierMatchRunner

__all__ = [
    "BatchEvaluator",
    "CpuAdviceHook",
    "FusedEMAHook",
    "HierMatchRunner",
    "HierarchicalAccuracy",
    "LevelLoggerHook",
    "SafeCheckpointHook",
    "StepLoop",
    "StoppableValLoop",
]
