"""A table's rows in memory, each as wide as its header, and without those that are broken."""

import re
from collections.abc import Sequence

from hiermatch_mm.errors import require
from hiermatch_mm.labels.names.spelling import Speller, fold
from hiermatch_mm.labels.records import MAX_IMAGES, Cells, Problems
from hiermatch_mm.labels.tables.table import Table

# #REF!, #VALUE!, #DIV/0! and the rest, in any language of Excel's, and LibreOffice's own. #N/A means "unknown".
FORMULA_ERROR = re.compile(r"#[¡¿]?[^\W\da-z][^\sa-z]*[!?]|#GETTING_DATA|Err:\d{3}")
_SHARED = 100_000


def padded(table: Table, problems: Problems, may_be_empty: bool = False) -> list[tuple[int, Cells]]:
    width, rows = len(table.header), []
    shared: dict[str, str] = {}  # class names repeat, and need only be held once
    for number, cells in table.rows:
        if len(cells) != width:
            if extra := [cell for cell in cells[width:] if cell.strip()]:
                cause = f"'{extra[0]}' is under no heading. Does a name with a comma need quotes?"
                problems.errors.append(f"{table.path}, row {number}: {cause}")
                continue
            cells = [*cells, *[""] * width][:width]
        if len(shared) > _SHARED:  # mostly image names, which never repeat
            shared.clear()
        rows.append((number, tuple(map(shared.setdefault, cells, cells))))
        if len(rows) > MAX_IMAGES:
            require(False, f"{table.path} has more than the limit of {MAX_IMAGES:,} rows.")
    if not rows:
        problems.raise_errors()
    require(rows or may_be_empty, f"{table.path} has no rows under its header.")
    return rows


def without_formula_errors(
    table: Table, rows: list[tuple[int, Cells]], columns: Sequence[int | None], speller: Speller, problems: Problems
) -> list[tuple[int, Cells]]:
    """Report each cell in use that holds a spreadsheet's error, in a workbook or in a CSV saved from one."""
    broken = set()
    for at in (at for at in columns if at is not None):
        marked = {cells[at] for _, cells in rows if "#" in cells[at] or "Err:" in cells[at]}
        errors = {cell for cell in marked if FORMULA_ERROR.fullmatch(cell.strip())}
        errors = {cell for cell in errors if not speller.is_unknown(fold(cell))}
        for number, cells in rows if errors else ():
            if cells[at] in errors:
                from openpyxl.utils import get_column_letter

                broken.add(number)
                problems.errors.append(
                    f"{table.path}, row {number}: cell {get_column_letter(at + 1)}{number} holds {cells[at].strip()}, "
                    "the error of a formula. Mend it or clear it."
                )
    return [row for row in rows if row[0] not in broken] if broken else rows
