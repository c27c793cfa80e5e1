"""The sheets of an xlsx file, as the text that their cells show."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.records import MAX_FILE_BYTES

_UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^>]*t="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read_sheets(path: Path, content: bytes) -> dict[str, Callable[[bool], Iterator[tuple[int, list[str]]]]]:
    """Return a reader of numbered rows for each visible sheet."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            require(size <= MAX_FILE_BYTES, f"{path} unpacks to more than the limit of 1 GB. Save it as CSV.")
            merges = False
            for sheet in (archive.read(name) for name in archive.namelist() if "worksheets/" in name):
                merges |= b"mergeCell " in sheet
                if b"<f>" in sheet and (cell := _UNCALCULATED.search(sheet)):
                    raise HierMatchError(f"{path}, cell {cell[1].decode()}: the formula has no saved value.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions that do not matter here
            # Only the slower mode tells which cells are merged.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=not merges, data_only=True)
    except HierMatchError:
        raise
    except Exception as error:  # damage can surface as almost any error
        raise HierMatchError(f"{path} is damaged, or is not an .xlsx file ({error}).") from error
    return {sheet.title: partial(_rows, path, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _rows(path: Path, sheet: Any, whole: bool) -> Iterator[tuple[int, list[str]]]:
    merged: dict[tuple[int, int], Any] = {}
    if hasattr(sheet, "merged_cells"):
        for span in sheet.merged_cells.ranges:  # cells merged downwards all show the top one
            merged |= {(row, span.min_col): span.start_cell for row in range(span.min_row, span.max_row + 1)}
    else:
        sheet.reset_dimensions()  # some writers state them wrongly
    try:
        for number, row in enumerate(sheet.iter_rows(), start=1):
            yield number, [_text(merged.get((number, column), cell)) for column, cell in enumerate(row, start=1)]
    except (SyntaxError, ValueError, IndexError) as error:
        raise HierMatchError(f"{path}: sheet '{sheet.title}' is damaged ({error}).") from error


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and value % 1 == 0:
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return "" if value is None else str(value)
