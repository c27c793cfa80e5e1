"""Plain data that the other packages pass around."""

from hiermatch_mm.structures.batch import Batch, BatchPlan, Rows, ViewBatch
from hiermatch_mm.structures.hierarchy import Description, Hierarchy
from hiermatch_mm.structures.label_table import UNKNOWN, LabelTable

__all__ = ["UNKNOWN", "Batch", "BatchPlan", "Description", "Hierarchy", "LabelTable", "Rows", "ViewBatch"]
