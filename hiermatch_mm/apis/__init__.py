"""What the commands do, for use from Python. Each is imported on first use, since `check` needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hiermatch_mm.errors import Notice

if TYPE_CHECKING:
    from hiermatch_mm.apis.advising import Suggestion, Suspect, audit, suggest
    from hiermatch_mm.apis.calibrating import calibrate
    from hiermatch_mm.apis.checking import CheckResult, check
    from hiermatch_mm.apis.evaluating import evaluate
    from hiermatch_mm.apis.exporting import export
    from hiermatch_mm.apis.fitting import fit
    from hiermatch_mm.apis.model import Model, Prediction, Predictor
    from hiermatch_mm.apis.reporting import report
    from hiermatch_mm.apis.run import test, train
    from hiermatch_mm.apis.seeds import train_seeds

_MODULES = {
    "advising": ("Suggestion", "Suspect", "audit", "suggest"),
    "calibrating": ("calibrate",),
    "checking": ("CheckResult", "check"),
    "evaluating": ("evaluate",),
    "exporting": ("export",),
    "fitting": ("fit",),
    "model": ("Model", "Prediction", "Predictor"),
    "reporting": ("report",),
    "run": ("test", "train"),
    "seeds": ("train_seeds",),
}
__all__ = [
    "CheckResult",
    "Model",
    "Notice",
    "Prediction",
    "Predictor",
    "Suggestion",
    "Suspect",
    "audit",
    "calibrate",
    "check",
    "evaluate",
    "export",
    "fit",
    "report",
    "suggest",
    "test",
    "train",
    "train_seeds",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
