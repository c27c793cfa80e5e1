"""From a class path for each row, in any of the forms that Python users have, to a table of labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hiermatch_mm.errors import ArgumentError
from hiermatch_mm.structures import Hierarchy, LabelTable

Path = tuple[Any, ...]


def rows_of(values: Any) -> list[Any]:
    """Iterating over a DataFrame would give its headings."""
    return list(values.to_numpy(dtype=object) if hasattr(values, "to_numpy") else values)


def is_bare(row: Any) -> bool:
    """Whether this is one class, and not a path."""
    return isinstance(row, str | bytes) or not isinstance(row, Iterable)


def as_paths(values: Any, argument: str) -> list[Path]:
    """A path ends at its first None, NaN, "" or -1."""
    paths = []
    for number, row in enumerate(rows_of(values)):
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in ([row] if is_bare(row) else row)]
        path = tuple(cell for cell in cells if not _is_missing(cell))
        if any(map(_is_missing, cells[: len(path)])):
            raise ArgumentError(f"{argument}[{number}] is {tuple(cells)}, which lacks a class above its last one.")
        paths.append(path)
    return paths


def label_table(paths: list[Path], classes: list[Path] | None) -> tuple[LabelTable, list[Path]]:
    """Return the labels, and the path of each finest class. The tree is that of `classes`, or else of the labels."""
    known = paths if classes is None else classes
    nodes = {_names(path[:depth]): path[:depth] for path in set(known) for depth in range(len(path) + 1)}
    if len(nodes) < 2:
        raise ArgumentError("There is no class: give some row a label, or list the classes in `classes`.")
    for number, path in enumerate(paths):
        if _names(path) not in nodes:
            raise ArgumentError(f"y[{number}] is {path}, which is not in `classes`.")
    tree = Hierarchy.from_paths([f"level {depth}" for depth in range(max(map(len, nodes)))], nodes)
    finest = [
        next(nodes[path[:depth]] for depth in range(len(path), 0, -1) if path[:depth] in nodes)
        for path in tree.paths[-1]
    ]
    return LabelTable.from_paths(tree, map(_names, paths)), finest


def _names(path: Path) -> tuple[str, ...]:
    """A column of whole numbers with gaps comes as floats."""
    return tuple(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell) for cell in path)


def _is_missing(cell: Any) -> bool:
    return cell is None or (cell != cell) is not False or cell in ("", -1)  # pandas's NA is not even unequal to itself
