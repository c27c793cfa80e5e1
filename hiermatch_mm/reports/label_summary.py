"""A class tree and its label counts, for a terminal."""

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from hiermatch_mm.structures import LabelTable

_MAX_NODES = 150


def print_labels(labels: LabelTable) -> None:
    """Print as many levels of the tree as fit on a few screens, then the counts per level."""
    hierarchy = labels.hierarchy
    depth = max(int(np.searchsorted(np.cumsum(hierarchy.sizes), _MAX_NODES, side="right")), 1)
    root = Tree(Text(" > ".join(hierarchy.levels), style="bold"))
    above = {-1: root}
    for level, counts in enumerate(labels.per_class()[:depth]):
        classes = enumerate(zip(hierarchy.names[level][:_MAX_NODES], hierarchy.parents[level], strict=False))
        above = {at: above[parent].add(Text(f"{name} ({counts[at]:,})")) for at, (name, parent) in classes}
    if hidden := sum(hierarchy.sizes) - min(sum(hierarchy.sizes[:depth]), _MAX_NODES):
        root.add(Text(f"... and {hidden:,} more classes, not shown", style="dim"))

    table = Table("Level", box=box.SIMPLE_HEAD)
    for heading in ("Classes", "Labelled images", "Labelled no further"):
        table.add_column(heading, justify="right")
    ends = np.bincount(labels.depths, minlength=hierarchy.depth + 1)[1:]
    for name, *numbers in zip(hierarchy.levels, hierarchy.sizes, labels.counts, ends, strict=True):
        table.add_row(Text(name), *(f"{number:,}" for number in numbers))
    Console().print(root, table)
