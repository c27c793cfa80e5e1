"""Decoding, metrics, out-of-fold predictions and scores with margins. Arrays in, arrays out."""

from hiermatch_mm.evaluation.decode import Decoder
from hiermatch_mm.evaluation.predictions import Predictions
from hiermatch_mm.evaluation.scores import Scores

__all__ = ["Decoder", "Predictions", "Scores"]
