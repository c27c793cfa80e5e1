"""Plain data that the other packages pass around."""

from hiermatch_mm.structures.batch import Batch, BatchPlan, Rows, ViewBatch
from hiermatch_mm.structures.hierarchy import Description, Hierarchy
from hiermatch_mm.structures.label_table import UNKNOWN, LabelTable
from hiermatch_mm.structures.provenance import Provenance
from hiermatch_mm.structures.sample import Sample

__all__ = [
    "UNKNOWN",
    "Batch",
    "BatchPlan",
    "Description",
    "Hierarchy",
    "LabelTable",
    "Provenance",
    "Rows",
    "Sample",
    "ViewBatch",
]
