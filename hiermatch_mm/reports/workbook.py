"""Excel workbooks whose text stays text."""

from collections.abc import Iterable, Sequence
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from hiermatch_mm.outputs import Output

_ROWS_PER_SHEET = 1_048_575


def text_cell(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text.encode(errors="replace").decode()))
    cell.data_type = "s"  # or "=1+1" would be a formula
    return cell


def write_workbook(out: Output, header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    """Write rows as they come. Those that a sheet cannot hold go on in another."""
    book = Workbook(write_only=True)

    def cell(value: str | float | None) -> object:
        return text_cell(sheet, value) if isinstance(value, str) else value and round(value, 4)

    try:
        for number, row in enumerate(rows):
            if number % _ROWS_PER_SHEET == 0:
                sheet = book.create_sheet()
                sheet.freeze_panes = "A2"
                sheet.append(list(map(cell, header)))
            sheet.append(list(map(cell, row)))
    except BaseException:
        for unfinished in book.worksheets:
            unfinished.close()
        raise
    with out.open() as file:
        book.save(file)
