"""A table with one row per class: a column per level or one of paths, and perhaps words about each."""

from collections.abc import Sequence
from itertools import chain

from hiermatch_mm.errors import require
from hiermatch_mm.labels.names.biology import are_scientific, is_binomial
from hiermatch_mm.labels.names.spelling import Speller
from hiermatch_mm.labels.records import Problems, Records
from hiermatch_mm.labels.tables.cells import padded, without_formula_errors
from hiermatch_mm.labels.tables.columns import require_no_class_merged
from hiermatch_mm.labels.tables.layout import describe_unread, find_layout, profiles, with_arrows, with_species
from hiermatch_mm.labels.tables.profile import COMMON_NAME_HEADINGS, Column
from hiermatch_mm.labels.tables.table import Table

_ABOUT_HEADINGS = (COMMON_NAME_HEADINGS, ("description",))


def read_class_table(table: Table, levels: Sequence[str] | None, speller: Speller, problems: Problems) -> Records:
    if len(table.header) == 1 and not levels:
        _settle_first_row(table, speller, problems)
    for name in (heading for heading in table.header if len(table.header) > 1 and is_binomial(heading)):
        is_heading = Column(0, name, (), speller).names_classes or not are_scientific([name])
        require(is_heading, f"{table.path} starts with the species '{name}'. Add a first row that names the columns.")
    rows = with_arrows(with_species(table), padded(table, problems))
    columns = profiles(table, rows, speller)
    about = [next((at for at in map(table.find, headings) if at is not None), None) for headings in _ABOUT_HEADINGS]
    others = [column for column in columns if column.at not in about] or columns
    layout = find_layout(table, others, levels, None)
    if not levels and layout.names and about[0] is not None:
        require_no_class_merged(table, [columns[at or 0] for at in layout.columns], [columns[about[0]]])
    problems.notices += describe_unread(table, others, layout)
    rows = without_formula_errors(table, rows, [*layout.columns, *about], speller, problems)
    records = Records(table.path, [(number, "", layout.label(cells), "") for number, cells in rows], layout.names)
    records.descriptions = layout.descriptions(rows, about, speller)
    return records


def _settle_first_row(table: Table, speller: Speller, problems: Problems) -> None:
    """A plain list of names may have no heading. One in a text file seldom has, and a binomial is none."""
    first = table.header[0]
    if Column(0, first, (), speller).names_classes:
        return
    if table.path.suffix.lower() == ".txt" or is_binomial(first):
        table.header, table.rows = ["level1"], chain([(1, [first])], table.rows)
    else:
        problems.notices.append(f"{table.path}: its first row, '{first}', is read as the heading, not a class.")
