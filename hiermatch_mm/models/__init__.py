"""Backbones, heads, the classifier that joins them, losses, and the data preprocessor."""

from hiermatch_mm.models.backbones import ConvNet, WideResNet
from hiermatch_mm.models.classifier import Classifier
from hiermatch_mm.models.heads import MarginalHead, PerLevelHead, SplitHead
from hiermatch_mm.models.losses import CrossEntropy, HierarchicalCrossEntropy, LogitAdjusted, Loss, SoftTreeLabels
from hiermatch_mm.models.peft import LastBlocks, LoRA
from hiermatch_mm.models.preprocessor import ViewPreprocessor

__all__ = [
    "Classifier",
    "ConvNet",
    "CrossEntropy",
    "HierarchicalCrossEntropy",
    "LastBlocks",
    "LoRA",
    "LogitAdjusted",
    "Loss",
    "MarginalHead",
    "PerLevelHead",
    "SoftTreeLabels",
    "SplitHead",
    "ViewPreprocessor",
    "WideResNet",
]
