"""Which columns of a table are the levels, and in what order."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import combinations

from hiermatch_mm.errors import HierMatchError, did_you_mean
from hiermatch_mm.labels.names import Speller, fold, fold_heading
from hiermatch_mm.labels.records import MAX_LEVELS, Cells
from hiermatch_mm.labels.table import Table

RANKS = (
    *("domain", "kingdom", "phylum", "subphylum", "superclass", "class", "subclass", "superorder", "order"),
    *("suborder", "infraorder", "superfamily", "family", "subfamily", "tribe", "subtribe", "genus", "subgenus"),
    *("species", "subspecies", "variety"),
)
COMMON_NAME_HEADINGS = ("commonname", "vernacularname")
MAIN_RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
BELOW_SPECIES = ("subspecies", "variety", "form", "infraspecificepithet")
_NUMBERED = tuple(f"level{number}" for number in range(MAX_LEVELS + 1))  # what unnamed levels are called
LABEL_HEADINGS = ("label", "labels", "taxon", "classpath", "lineage")

# Such columns can nest by chance, as when all photos are from one site.
_NOT_A_LEVEL = re.compile(
    r"\b(id|index|uuid|sku|date|time|datetime|timestamp|year|month|day|site|location|station|camera|country|region"
    r"|lat|latitude|lon|longitude|annotator|observer|photographer|author|user|by|notes?|comments?|remarks?|source"
    r"|licen[cs]e|url|confidence|score|count|price|width|height|unnamed)\b"
)


def named_columns(table: Table, names: Sequence[str]) -> list[int]:
    columns = []
    for name in names:
        if (column := table.find(name)) is None:
            raise HierMatchError(f"{table.path} has no column '{name}'. {did_you_mean(name, table.header)}")
        columns.append(column)
    return columns


def choose_levels(table: Table, others: Sequence[int], rows: Collection[Cells], speller: Speller) -> list[int]:
    """Choose among the columns `others`, given a sample of rows. Returns columns, coarse to fine."""
    if len(numbered := [column for name in _NUMBERED if (column := table.find(name)) is not None]) > 1:
        return numbered
    others = [at for at in others if any(row[at].strip() for row in rows) or fold_heading(table.header[at]) in RANKS]
    if table.find("species") is not None:
        others = [at for at in others if fold_heading(table.header[at]) not in BELOW_SPECIES]
    ranks = [column for rank in RANKS if (column := table.find(rank)) is not None and column in others]
    # "class", and any one rank, are everyday words too: the other columns may be levels beside them.
    if len(ranks) > 1 and not all(fold(table.header[at]).endswith("class") for at in ranks):
        return ranks
    if order := _nested_order(table, others, rows, speller):
        return order
    labels = [at for at in others if fold_heading(table.header[at]) in LABEL_HEADINGS]
    if bool(ranks) != bool(labels) and len(labels) < 2:
        return ranks or labels
    if not others:
        raise HierMatchError(f"{table.path} has no column with labels in it.")
    raise HierMatchError(
        f"{table.path}: cannot tell which of these columns are the levels: "
        f"{', '.join(table.header[at] or '(no heading)' for at in others)}. Name them, coarse to fine, with --levels."
    )


def is_upper_level(table: Table, others: Sequence[int], column: int, rows: Collection[Cells], speller: Speller) -> bool:
    """Whether one of the columns `others` is the only one, or holds whole classes of the finest level."""
    others = [at for at in others if at == column or any(row[at].strip() for row in rows)]
    if others == [column]:
        return any(row[column].strip() for row in rows)
    order = _nested_order(table, others, rows, speller)
    if not order or order[-1] == column:
        return False
    pairs = {(fold(row[column]), fold(row[order[-1]])) for row in rows}
    pairs = {pair for pair in pairs if all(key and not speller.is_unknown(key) for key in pair)}
    return 1 < len({above for above, _ in pairs}) < len({below for _, below in pairs})


def _nested_order(table: Table, columns: list[int], rows: Collection[Cells], speller: Speller) -> list[int] | None:
    headings = [re.sub(r"[_\-.]", " ", fold(table.header[at])) for at in columns]
    if len(columns) > MAX_LEVELS or any(not heading or _NOT_A_LEVEL.search(heading) for heading in headings):
        return None
    values = {}
    for at in columns:
        keys = {name: "" if speller.lacks_name(name) else fold(name) for name in {row[at] for row in rows}}
        values[at] = [keys[row[at]] for row in rows]
    filled = {at: sum(map(bool, values[at])) for at in columns}
    distinct = {at: len(set(values[at]) - {""}) for at in columns}
    if len(columns) > 1 and any(distinct[at] == len(rows) > 20 for at in columns) and table.has_images:
        return None  # a value per image is a serial number

    def nests(coarse: int, fine: int) -> bool:
        parents = defaultdict(set)
        for parent, child in zip(values[coarse], values[fine], strict=True):
            if parent and child:
                parents[child].add(parent)
        # A few names may repeat under different parents, as "africanus" or "Other" do.
        return bool(parents) and 4 * sum(len(found) > 1 for found in parents.values()) <= len(parents)

    nesting = {(a, b): nests(a, b) for a in columns for b in columns if a != b}
    orders = [columns, columns[::-1], sorted(columns, key=distinct.__getitem__)]
    valid = [order for order in orders if all(nesting[pair] for pair in combinations(order, 2))]
    # Of two orders that nest, the right one has its fuller columns first, or else those with fewer names.
    return min(
        valid, key=lambda order: [(distinct[at] > distinct[order[-1]], -filled[at]) for at in order], default=None
    )
