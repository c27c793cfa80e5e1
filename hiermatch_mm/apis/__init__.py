"""What the commands do, for use from Python."""

from hiermatch_mm.apis.advising import Suggestion, Suspect, audit, suggest
from hiermatch_mm.apis.calibrating import calibrate
from hiermatch_mm.apis.checking import CheckResult, check
from hiermatch_mm.apis.evaluating import evaluate
from hiermatch_mm.apis.exporting import export
from hiermatch_mm.apis.fitting import fit
from hiermatch_mm.apis.predictor import Prediction, Predictor
from hiermatch_mm.apis.reporting import report
from hiermatch_mm.apis.run import test, train
from hiermatch_mm.apis.seeds import train_seeds
from hiermatch_mm.errors import Notice

__all__ = [
    "CheckResult",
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
