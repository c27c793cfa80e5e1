"""Train an image classifier from labels at any level of a class hierarchy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hiermatch_mm.apis import Prediction, Predictor, audit, calibrate, check, evaluate, export, fit, report, suggest

__version__ = "0.2.0"
__all__ = ["Prediction", "Predictor", "audit", "calibrate", "check", "evaluate", "export", "fit", "report", "suggest"]


def __getattr__(name: str) -> Any:
    """Import torch only when it is needed, which keeps `hiermatch --help` quick."""
    if name in __all__:
        return getattr(import_module("hiermatch_mm.apis"), name)
    raise AttributeError(f"module 'hiermatch_mm' has no attribute '{name}'")
