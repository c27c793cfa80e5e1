"""Train an image classifier from labels at any level of a class hierarchy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hiermatch_mm.apis import (
        Model,
        Prediction,
        Predictor,
        audit,
        calibrate,
        check,
        evaluate,
        export,
        fit,
        report,
        suggest,
    )
    from hiermatch_mm.estimators.classifier import HierarchicalClassifier
    from hiermatch_mm.structures import Sample

__version__ = "0.3.0"
__all__ = [
    "HierarchicalClassifier",
    "Model",
    "Prediction",
    "Predictor",
    "Sample",
    "audit",
    "calibrate",
    "check",
    "evaluate",
    "export",
    "fit",
    "report",
    "suggest",
]
_ELSEWHERE = {"HierarchicalClassifier": "estimators.classifier", "Sample": "structures"}


def __getattr__(name: str) -> Any:
    """Import torch and mmengine only when they are needed, which keeps `hiermatch --help` quick."""
    if name in __all__:
        return getattr(import_module(f"hiermatch_mm.{_ELSEWHERE.get(name, 'apis')}"), name)
    raise AttributeError(f"module 'hiermatch_mm' has no attribute '{name}'")
