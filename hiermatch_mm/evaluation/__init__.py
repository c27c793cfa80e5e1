"""Decoding of the network's output, and metrics."""

from hiermatch_mm.evaluation.decode import Decoder
from hiermatch_mm.evaluation.evaluator import BatchEvaluator
from hiermatch_mm.evaluation.guesses import Guesses
from hiermatch_mm.evaluation.metric import HierarchicalAccuracy
from hiermatch_mm.evaluation.scores import Scores

__all__ = ["BatchEvaluator", "Decoder", "Guesses", "HierarchicalAccuracy", "Scores"]
