"""Hooks for EMA, checkpoints and logging."""

from hiermatch_mm.engine.hooks.checkpoint import SafeCheckpointHook
from hiermatch_mm.engine.hooks.cpu_advice import CpuAdviceHook
from hiermatch_mm.engine.hooks.ema import FusedEMAHook
from hiermatch_mm.engine.hooks.frozen_start import FrozenStartHook
from hiermatch_mm.engine.hooks.held_out import HeldOutHook
from hiermatch_mm.engine.hooks.history import HistoryHook
from hiermatch_mm.engine.hooks.logger import LevelLoggerHook
from hiermatch_mm.engine.hooks.pseudo_labels import PseudoLabelHook
from hiermatch_mm.engine.hooks.runtime_info import DeferredInfoHook

__all__ = [
    "CpuAdviceHook",
    "DeferredInfoHook",
    "FrozenStartHook",
    "FusedEMAHook",
    "HeldOutHook",
    "HistoryHook",
    "LevelLoggerHook",
    "PseudoLabelHook",
    "SafeCheckpointHook",
]
