"""Reads the table that `hiermatch label` writes.

Version 2 says in each row which columns are the levels, and what the photo held. Version 1 has neither.
"""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.decisions import HEADINGS, LAYOUT, PHOTO_ID, VERSION, read_decision
from hiermatch_mm.labels.formats.source import Reading
from hiermatch_mm.labels.names.spelling import Speller, fold_heading, tidy
from hiermatch_mm.labels.records import Record, Records
from hiermatch_mm.labels.tables.cells import padded, without_formula_errors
from hiermatch_mm.labels.tables.columns import choose_levels, named_columns
from hiermatch_mm.labels.tables.layout import Rows, profiles
from hiermatch_mm.labels.tables.table import Table

_REMARKS = re.compile(r"(notes?|comments?|remarks?)\d*")


def is_decision_table(header: Sequence[str]) -> bool:
    return set(map(fold_heading, ("image", *HEADINGS))) <= set(map(fold_heading, header))


def read_decision_table(table: Table, reading: Reading) -> Records:
    speller, problems, rows = reading.speller, reading.problems, list[Record]()
    image, kind, picked = named_columns(table, ("image", *HEADINGS[:2]))
    cells_by_row = padded(table, problems, may_be_empty=True)
    photo_id = None if table.find(LAYOUT) is None else table.find(PHOTO_ID)  # in version 1, that is the user's own
    own = _stated_levels(table, cells_by_row)
    names = list(reading.tree_levels or reading.levels or own or _evident_levels(table, cells_by_row, speller))
    columns = list(map(table.find, names))
    if None in columns:  # the levels may have been given other names since
        own = own or _evident_levels(table, cells_by_row, speller)
        unread = [level if table.find(level) not in columns else None for level in own]
        columns = [
            table.find(old) if at is None and old else at for at, old in zip_longest(columns, unread[: len(names)])
        ]
    for level in own if not reading.levels else ():
        at = table.find(level) or 0
        is_lost = at not in columns and any(cells[at].strip() for _, cells in cells_by_row)
        require(not is_lost, f"{table.path} has the levels {', '.join(own)}, not {', '.join(names)}.")
    records = Records(table.path, rows, names, suggested=True, format="the labelling page's table")
    records.headings = {table.header[at]: name for at, name in zip(columns, names, strict=True) if at is not None}
    records.decisions = {}
    for number, cells in without_formula_errors(table, cells_by_row, columns, speller, problems):
        try:
            records.decisions[number] = read_decision(cells[kind], cells[picked])
        except ValueError as error:
            problems.errors.append(f"{table.path}, row {number}: {error}")
        if name := cells[image].strip():
            rows.append((number, name, tuple("" if at is None else cells[at] for at in columns), ""))
            records.photo_ids[number] = "" if photo_id is None else cells[photo_id].strip()
        else:
            problems.errors.append(f"{table.path}, row {number}: it has no image.")
    return records


def _stated_levels(table: Table, rows: Rows) -> list[str]:
    layouts = set() if (at := table.find(LAYOUT)) is None else {tidy(cells[at]) for _, cells in rows}
    found = [match for match in map(re.compile(r"v(\d+): (.+)").fullmatch, sorted(layouts)) if match]
    require(
        all(int(match[1]) <= VERSION for match in found),
        f"{table.path} was written by a newer release of hiermatch-mm. Upgrade it.",
    )
    levels = max((match[2].split(" > ") for match in found), key=len, default=[])
    named_columns(table, levels)
    return levels


def _evident_levels(table: Table, rows: Rows, speller: Speller) -> list[str]:
    """They were written between `image` and `decision`, but a user may have added columns or moved them."""
    if numbered := [heading for heading in table.header if re.fullmatch(r"level\d+", heading)]:
        return sorted(numbered, key=lambda heading: int(heading[5:]))
    image, *ours = named_columns(table, ("image", *HEADINGS))
    columns = [column for column in profiles(table, rows, speller) if column.key and column.at not in (image, *ours)]
    columns = [column for column in columns if column.heading not in (PHOTO_ID, LAYOUT)]
    between = [column for column in columns if image < column.at < ours[0]]
    is_as_written = image == 0 and between and ours == list(range(ours[0], ours[0] + len(ours)))
    columns = between if is_as_written else columns
    columns = [column for column in columns if not _REMARKS.fullmatch(column.key)] or columns
    if not is_as_written:
        return [column.heading for column in choose_levels(table, columns)]
    filled = [column for column in columns if column.counts]
    for upper, lower in pairwise(filled):  # the page writes whole paths from the top
        if any(cells[lower.at].strip() and not cells[upper.at].strip() for _, cells in rows) or upper.divides(lower):
            if set(chosen := choose_levels(table, columns)) != set(filled):
                raise HierMatchError(f"{table.path} has a new column among its levels. Name those with --levels.")
            return [column.heading for column in chosen]
    return [column.heading for column in columns]
