"""A table's rows, and how to take each one's label from them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hiermatch_mm.errors import HierMatchError, did_you_mean, require
from hiermatch_mm.labels.names.biology import DOUBT
from hiermatch_mm.labels.names.ranks import RANKS
from hiermatch_mm.labels.names.spelling import Speller, fold, fold_heading, tidy
from hiermatch_mm.labels.records import Cells
from hiermatch_mm.labels.tables.columns import choose_levels, named_columns, require_no_label_lost
from hiermatch_mm.labels.tables.profile import LABEL_HEADINGS, Column
from hiermatch_mm.labels.tables.table import Table
from hiermatch_mm.structures import Description

Rows = list[tuple[int, Cells]]
_PATH_PART = re.compile(r">(?:\s*>(?=[\d=]))?(?:</?[A-Za-z]\w*>|[^>])*")  # those of ">5 mm" and <b> are text


@dataclass(frozen=True)
class Layout:
    """Each level's column and name, or one column and None if that holds paths or bare names."""

    columns: list[int | None]
    names: list[str] | None

    def label(self, cells: Cells) -> Cells:
        labels = tuple(["" if at is None else cells[at] for at in self.columns])
        return labels if self.names else tuple(part[1:] for part in _PATH_PART.findall(">" + labels[0]))

    def descriptions(self, rows: Rows, about: Sequence[int | None], speller: Speller) -> dict[Cells, Description]:
        """Return the first words about each label. `about` are the columns of a common name and a description."""
        found: dict[Cells, Description] = {}
        for _, cells in rows:
            if (label := self.label(cells)) not in found:
                words = ["" if at is None or speller.is_unknown(fold(cells[at])) else tidy(cells[at]) for at in about]
                found |= {label: Description(*words)} if any(words) else {}
        return found


def profiles(table: Table, rows: Rows, speller: Speller) -> list[Column]:
    cells = [cells for _, cells in rows]
    return [Column(at, heading, cells, speller) for at, heading in enumerate(table.header)]


def find_layout(
    table: Table, others: Sequence[Column], levels: Sequence[str] | None, tree_levels: Sequence[str] | None
) -> Layout:
    """Choose among the columns `others`: those that the user names, those of a known tree, or else by evidence."""
    others = [column for column in others if not _numbers_the_rows(column)]
    if levels and tree_levels:
        for name in levels:
            is_known = table.find(name) is not None or fold_heading(name) in map(fold_heading, tree_levels)
            require(is_known, f"{table.path} has no column '{name}'. {did_you_mean(name, table.header)}")
    wanted = levels or tree_levels or ()
    found = [table.find(name) for name in wanted]
    label = next((column for column in others if column.is_label), None)
    if not label and table.has_images:
        with_paths = [column for column in others if column.names_classes and _mostly_paths(column)]
        label = with_paths[0] if len(with_paths) == 1 else None
    columns: list[int | None]
    if label and not levels and _says_most(table, label, found):
        columns, names = [label.at], [label.heading]
    elif any(at is not None for at in found):
        # A known tree can fill in the levels that a file leaves out.
        columns = found if tree_levels else list(named_columns(table, wanted))
        names = [name if at is None else table.header[at] for name, at in zip(wanted, columns, strict=True)]
        if not levels and (read := [column for at in found for column in others if column.at == at]):
            require_no_label_lost(table, read, [column for column in others if not column.is_rank])
    else:
        is_bare = all(column.is_empty for column in others)  # a list of images alone
        if is_bare and tree_levels:
            return Layout([None] * len(tree_levels), list(tree_levels))
        if is_bare and table.has_images and not any(column.is_rank for column in others):
            return Layout([None], None)
        if wanted and label:
            columns = [label.at]
        elif levels and len(others) > 1:
            columns = list(named_columns(table, levels))
        else:
            columns = [column.at for column in choose_levels(table, others)]
        names = [table.header[at] for at in columns if at is not None]

    for only in (column for column in others if columns == [column.at]):
        has_paths = _mostly_paths(only) or (only is label and any(">" in cell for cell in only.keys))
        if has_paths or (wanted and only.at not in found):
            return Layout(columns, None)
    return Layout(columns, names)


def describe_unread(table: Table, others: Sequence[Column], layout: Layout) -> list[str]:
    unread = [column.heading for column in others if column.at not in layout.columns and column.key]
    return [f"{table.path}: these columns are not levels: {', '.join(unread)}."] if unread else []


def _numbers_the_rows(column: Column) -> bool:
    """As pandas and R do."""
    return column.key in ("", "unnamed:0") and all(row[column.at].isdecimal() for row in column.rows[:100])


def _says_most(table: Table, label: Column, found: list[int | None]) -> bool:
    """Whether the `label` column alone is to be read, given the columns of a known tree's levels."""
    if found:
        return label.at not in found and found[-1] is None
    return sum(fold_heading(heading) in RANKS for heading in table.header) < 2 and _mostly_paths(label)


def _mostly_paths(column: Column) -> bool:
    """Outside a `label` column, a ">" in the odd name such as ">5 mm" is only text."""
    names = column.keys.keys() - {""}
    return 2 * sum(">" in name.strip()[1:-1] for name in names) > len(names)


def with_species(table: Table) -> Table:
    """Darwin Core's specificEpithet is the species, in a table that has no other."""
    if (epithet := table.find("specificEpithet")) is not None and table.find("species") is None:
        table.header[epithet] = "species"
    return table


def with_arrows(table: Table, rows: Rows) -> Rows:
    """A label column whose paths are written "A|B" is read as "A>B"."""
    at = next((at for at, heading in enumerate(table.header) if fold_heading(heading) in LABEL_HEADINGS), None)
    names = set() if at is None else {cells[at] for _, cells in rows} - {""}
    if at is None or any(">" in name for name in names) or 2 * sum("|" in name for name in names) <= len(names):
        return rows
    return [(number, (*cells[:at], cells[at].replace("|", ">"), *cells[at + 1 :])) for number, cells in rows]


def with_qualifiers(table: Table, rows: Rows) -> Rows:
    """Darwin Core's identificationQualifier may put the species in doubt, and the label then stops above it."""
    species, qualifier = table.find("species"), table.find("identificationQualifier")
    if species is None or qualifier is None:
        return rows
    return [
        (number, (*cells[:species], "?", *cells[species + 1 :]) if DOUBT.search(cells[qualifier]) else cells)
        for number, cells in rows
    ]


def require_whole_species(table: Table, rows: Rows, columns: list[int | None], speller: Speller) -> None:
    """A species column often holds only the epithet, which unrelated species share."""
    ranks = {fold_heading(heading): at for at, heading in enumerate(table.header)}
    genus, species = ranks.get("genus"), ranks.get("species")
    if genus is None or species is None or genus in columns or species not in columns:
        return
    first: dict[Cells, tuple[int, str]] = {}
    for number, cells in rows:
        if all(fold(cells[at]) and not speller.lacks_name(cells[at]) for at in (genus, species)):
            label = tuple(fold(cells[at]) for at in columns if at is not None)
            earlier, other = first.setdefault(label, (number, cells[genus]))
            if fold(other) != fold(cells[genus]):
                raise HierMatchError(
                    f"{table.path}, row {number}: '{cells[species]}' is a species of {cells[genus]} here and of "
                    f"{other} in row {earlier}. Without {table.header[genus]} as a level they would be one class."
                )
