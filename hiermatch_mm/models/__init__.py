"""Backbones, heads, the classifier that joins them, and the data preprocessor."""

from hiermatch_mm.models.backbones import ConvNet, WideResNet
from hiermatch_mm.models.classifier import Classifier
from hiermatch_mm.models.heads import MarginalHead, PerLevelHead, SplitHead
from hiermatch_mm.models.preprocessor import ViewPreprocessor

__all__ = ["Classifier", "ConvNet", "MarginalHead", "PerLevelHead", "SplitHead", "ViewPreprocessor", "WideResNet"]
