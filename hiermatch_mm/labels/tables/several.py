"""Tables that give one photo several labels: in a cell, in a second column, or as columns of 0 and 1."""

import re
from collections.abc import Callable, Sequence

from hiermatch_mm.errors import require
from hiermatch_mm.labels.names.spelling import fold, fold_heading
from hiermatch_mm.labels.records import Cells
from hiermatch_mm.labels.tables.columns import OUTSIDE_THE_RANKS
from hiermatch_mm.labels.tables.layout import Layout, Rows
from hiermatch_mm.labels.tables.profile import Column
from hiermatch_mm.labels.tables.table import Table

Labels = Callable[[Cells], list[Cells]]
_NUMBERED = re.compile(r"(species|animal|taxon)([1-9])|(?:second|secondary|other)(species|animal|taxon)")
_BETWEEN = re.compile(r"\s*[,;|&+]\s*| and ")
_SET = ("1", "true", "yes", "y")


def further_columns(table: Table) -> list[int]:
    """Return those of a second or third animal, as Species2 is. A heading such as Species1 loses its number."""
    found = {at: match for at, key in enumerate(map(fold_heading, table.header)) if (match := _NUMBERED.fullmatch(key))}
    for at, match in found.items():
        if match[2] == "1" and table.find(match[1]) is None:
            table.header[at] = match[1]
    return [at for at, match in found.items() if match[2] != "1" and table.find(match[1] or match[3]) is not None]


def splitter(layout: Layout, rows: Rows, further: Sequence[int]) -> Labels | None:
    """Return what gives all of a row's labels, if any row has several.

    A cell lists animals if each is also a label by itself. If no space follows the commas, one of them will do.
    """
    if (last := layout.columns[-1]) is None:
        return None
    names = {cells[last] for _, cells in rows}
    alone, lists = set(map(fold, names)) - {""}, {}
    for name in (name for name in names if _BETWEEN.search(name) and "\n" not in name):
        are_known = [fold(part) in alone for part in _BETWEEN.split(name)]
        if all(are_known) or (any(are_known) and re.search(r"[^\W\d][,;][^\W\d]", name)):
            lists[name] = _BETWEEN.split(name)
    if not (lists or further):
        return None
    paths: dict[str, set[Cells]] = {}
    for label, name in {(layout.label(cells), cells[last]) for _, cells in rows}:
        paths.setdefault(fold(name), set()).add(label)

    def label_of(name: str, cells: Cells) -> Cells:
        """The row's coarser levels can be those of only one of its animals, so other rows come first."""
        known = paths.get(fold(name), ())
        return min(known) if len(known) == 1 else layout.label((*cells[:last], name, *cells[last + 1 :]))

    def split(cells: Cells) -> list[Cells]:
        first = [label_of(name, cells) for name in lists.get(cells[last], ())] or [layout.label(cells)]
        return first + [label_of(cells[at], ("",) * len(cells)) for at in further if cells[at].strip()]

    return split


def with_flags(labels_of: Labels | None, layout: Layout, others: Sequence[Column]) -> Labels | None:
    """A row with no label may be marked in a column of 0 and 1 such as Empty or Human, which is then its class."""
    flags = [column for column in others if column.key in OUTSIDE_THE_RANKS and column.at not in layout.columns]
    if not (flags := [column for column in flags if column.is_flag]):
        return labels_of

    def labels(cells: Cells) -> list[Cells]:
        found = labels_of(cells) if labels_of else [layout.label(cells)]
        marked = [column.heading for column in flags if column.keys[cells[column.at]] in _SET]
        below = ("",) * (len(layout.columns) - 1)
        return [(name, *below) for name in marked] if marked and not "".join(found[0]).strip() else found

    return labels


def one_hot(table: Table, others: Sequence[Column]) -> Labels | None:
    """If the only columns that could hold labels are of 0 and 1, return what gives a row's classes."""
    others = [column for column in others if not (column.is_about_the_photo or column.is_key)]
    if len(others) < 2 or any(column.is_label for column in others):
        return None
    flags = [column for column in others if column.counts and column.is_flag]
    is_roboflows = table.path.name == "_classes.csv"
    if len(flags) < 2 or any(column.is_rank for column in flags) * (not is_roboflows):
        return None
    if any(column.may_be_level for column in others if column not in flags):
        return None

    def classes(cells: Cells) -> list[Cells]:
        return [(column.heading,) for column in flags if column.keys[cells[column.at]] in _SET] or [()]

    require(
        is_roboflows or all(len(classes(cells)) == 1 for cells in flags[0].rows),
        f"{table.path}: the columns {', '.join(column.heading for column in flags[:8])} hold 0 and 1, but a row may "
        "have several 1s, so they are not classes. Name the one column to learn with --levels.",
    )
    return classes
