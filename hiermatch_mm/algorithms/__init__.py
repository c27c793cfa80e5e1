"""The HierMatch wrapper and the algorithms that it runs at every level."""

from hiermatch_mm.algorithms.base import Algorithm, Network, PseudoLabels, Terms
from hiermatch_mm.algorithms.contrastive import Contrastive
from hiermatch_mm.algorithms.fixmatch import FixMatch
from hiermatch_mm.algorithms.flexmatch import FlexMatch
from hiermatch_mm.algorithms.freematch import FreeMatch
from hiermatch_mm.algorithms.hiermatch import HierMatch
from hiermatch_mm.algorithms.meanteacher import MeanTeacher
from hiermatch_mm.algorithms.mixmatch import MixMatch
from hiermatch_mm.algorithms.selftraining import SelfTraining
from hiermatch_mm.algorithms.simmatch import SimMatch
from hiermatch_mm.algorithms.softmatch import SoftMatch
from hiermatch_mm.algorithms.supervised import Supervised

__all__ = [
    "Algorithm",
    "Contrastive",
    "FixMatch",
    "FlexMatch",
    "FreeMatch",
    "HierMatch",
    "MeanTeacher",
    "MixMatch",
    "Network",
    "PseudoLabels",
    "SelfTraining",
    "SimMatch",
    "SoftMatch",
    "Supervised",
    "Terms",
]
