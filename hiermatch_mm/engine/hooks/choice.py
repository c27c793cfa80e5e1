"""Which hooks a run gets: ours by default, and mmengine's own wherever a config names them."""

from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.hooks import CheckpointHook, EMAHook, IterTimerHook, LoggerHook, ParamSchedulerHook, RuntimeInfoHook

from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.engine.hooks.checkpoint import NamedCheckpointHook, SafeCheckpointHook
from hiermatch_mm.engine.hooks.runtime_info import DeferredInfoHook
from hiermatch_mm.errors import require
from hiermatch_mm.registry import HOOKS

Settings = dict[str, Any]
DEFAULT_HOOKS: dict[str, Settings | None] = {
    "runtime_info": {"type": "DeferredInfoHook"},
    "timer": {"type": "IterTimerHook"},
    "sampler_seed": None,
    "param_scheduler": {"type": "ParamSchedulerHook"},
    "logger": {"type": "LevelLoggerHook"},
    "history": {"type": "HistoryHook"},
    "pseudo_labels": {"type": "PseudoLabelHook"},
    "held_out": {"type": "HeldOutHook"},
    "checkpoint": {"type": "SafeCheckpointHook"},
}
_ROLES = {
    "runtime_info": RuntimeInfoHook,
    "timer": IterTimerHook,
    "param_scheduler": ParamSchedulerHook,
    "logger": LoggerHook,
    "checkpoint": CheckpointHook,
    "ema": EMAHook,
}
_STOCK_SLOTS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")


def choose_hooks(cfg: Config) -> tuple[dict[str, Settings | None], list[Settings]]:
    """Return the Runner's `default_hooks` and `custom_hooks`. One named elsewhere replaces its kind's default."""
    slots = DEFAULT_HOOKS | dict(cfg.get("default_hooks") or {})
    custom = cfg.get("custom_hooks") or []
    custom = [custom] if isinstance(custom, dict) else list(custom)
    for role, stock in _ROLES.items():
        others = [
            hook for hook in (*(hook for name, hook in slots.items() if name != role), *custom) if _is(hook, stock)
        ]
        require(len(others) < 2 or stock is LoggerHook, f"The config has {len(others)} of {stock.__name__}. Keep one.")
        if others and _is(slots.get(role), stock):
            slots[role] = None
    kept = {name: hook and _made_safe(hook) for name, hook in slots.items() if hook or name in _STOCK_SLOTS}
    return kept, list(map(_made_safe, custom))


def work_folder(cfg: Config, path: Path | str) -> WorkFolder:
    """Return the folder, which knows where the checkpoint hook's `out_dir` and `filename_tmpl` put its steps."""
    slots, custom = choose_hooks(cfg)
    hook = next((hook for hook in (*slots.values(), *custom) if hook and _is(hook, CheckpointHook)), {})
    return WorkFolder(path, hook.get("out_dir"), hook.get("filename_tmpl"))


def _kind(hook: Settings) -> Any:
    return hook["type"] if callable(hook["type"]) else HOOKS.get(hook["type"])


def _is(hook: Settings | None, stock: type) -> bool:
    return isinstance(hook, dict) and isinstance(kind := _kind(hook), type) and issubclass(kind, stock)


def _made_safe(hook: Settings) -> Settings:
    """Two stock hooks give way to our subclasses. A user's own subclass of one gets ours as its base."""
    for stock, base, ours in (
        (CheckpointHook, SafeCheckpointHook, NamedCheckpointHook),
        (RuntimeInfoHook, DeferredInfoHook, DeferredInfoHook),
    ):
        if _is(hook, stock) and not _is(hook, base):
            kind = _kind(hook)
            return {**hook, "type": ours if kind is stock else type(kind.__name__, (kind, ours), {})}
    return dict(hook) if isinstance(hook, dict) else hook
