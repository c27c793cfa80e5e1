"""Reads the table that `hiermatch label` writes. Nothing in it is guessed at, since we know its layout."""

import re
from collections.abc import Sequence

from hiermatch_mm.errors import require
from hiermatch_mm.labels.cells import padded, without_formula_errors
from hiermatch_mm.labels.decisions import HEADINGS, read_decision
from hiermatch_mm.labels.names import Speller
from hiermatch_mm.labels.records import Problems, Record, Records
from hiermatch_mm.labels.table import Table


def read_decision_table(table: Table, levels: Sequence[str] | None, speller: Speller, problems: Problems) -> Records:
    """`levels` are those of the other labels, if they have names."""
    image, kind, picked = (table.find(heading) or 0 for heading in ("image", *HEADINGS[:2]))
    own = [heading for heading in table.header if re.fullmatch(r"level\d+", heading)] or table.header[image + 1 : kind]
    names = list(levels or own)
    columns = list(map(table.find, names))
    if all(at is None for at in columns):  # the depths have been given names since
        require(len(own) <= len(names), f"{table.path} has the levels {', '.join(own)}, not {', '.join(names)}.")
        columns[: len(own)] = map(table.find, own)
    rows: list[Record] = []
    made = {}
    for number, cells in without_formula_errors(table, padded(table, problems, True), columns, speller, problems):
        try:
            made[number] = read_decision(cells[kind], cells[picked])
        except ValueError as error:
            problems.errors.append(f"{table.path}, row {number}: {error}")
        if name := cells[image].strip():
            rows.append((number, name, tuple("" if at is None else cells[at] for at in columns), ""))
        else:
            problems.errors.append(f"{table.path}, row {number}: it has no image.")
    return Records(table.path, rows, names, suggested=True, decisions=made)
