"""The HierMatch wrapper and the algorithms that it runs at every level."""

from hiermatch_mm.algorithms.base import Algorithm, Network, Terms
from hiermatch_mm.algorithms.fixmatch import FixMatch
from hiermatch_mm.algorithms.freematch import FreeMatch
from hiermatch_mm.algorithms.hiermatch import HierMatch
from hiermatch_mm.algorithms.mixmatch import MixMatch
from hiermatch_mm.algorithms.softmatch import SoftMatch
from hiermatch_mm.algorithms.supervised import Supervised

__all__ = ["Algorithm", "FixMatch", "FreeMatch", "HierMatch", "MixMatch", "Network", "SoftMatch", "Supervised", "Terms"]
