"""Rows of text from a CSV, TSV or xlsx file or a DataFrame, from its header on."""

import csv
import io
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from bs4.dammit import UnicodeDammit

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.account import Outcome
from hiermatch_mm.labels.names.spelling import fold_heading, tidy
from hiermatch_mm.labels.records import read_limited
from hiermatch_mm.labels.tables.workbook import read_sheets

Row = tuple[int, list[str]]
OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")
_HEADER_WITHIN = 50
csv.field_size_limit(2**30)  # a locality's outline can fill a cell with megabytes


@runtime_checkable
class Frame(Protocol):
    """A pandas DataFrame, which is recognised without importing pandas."""

    index: Any

    def convert_dtypes(self) -> Any: ...


@dataclass
class Table:
    """A header, and the rows under it with their numbers. Empty rows are left out.

    Attributes:
        outcomes: The labels that were left out in making it.
    """

    path: Path
    header: list[str]
    rows: Iterator[Row]
    has_images: bool = False
    outcomes: Counter[Outcome] = field(default_factory=Counter)

    def find(self, heading: str) -> int | None:
        """Return the column with this heading, whatever its case and spacing."""
        found = [at for at, other in enumerate(self.header) if fold_heading(other) == fold_heading(heading)]
        require(len(found) < 2, f"{self.path} has {len(found)} columns named '{heading}'.")
        return found[0] if found else None


def read_table(
    source: Path | Frame, is_header: Callable[[list[str]], bool] | None, wanted: str, content: bytes | None = None
) -> Table:
    """Find the header: the first of the widest rows that `is_header` accepts, or without that, of usual width.

    Titles above it are narrower. `content` is for a file inside an archive.
    """
    if isinstance(source, Frame):
        return _from_frame(source, is_header, wanted)
    path = source
    require(path.suffix.lower() not in OTHER_WORKBOOKS, f"{path}: save it as .xlsx or CSV first.")
    content = read_limited(path) if content is None else content
    is_workbook = content.startswith(b"PK\x03\x04")
    readings = read_sheets(path, content) if is_workbook else _read_delimited(path, content)
    found = []
    for name, rows in readings.items():
        first = list(islice(rows(False), _HEADER_WITHIN))
        widths = {at: _width(cells) for at, (_, cells) in enumerate(first) if not is_header or is_header(cells)}
        if filled := [width for width in widths.values() if width]:
            needed = max(filled) if is_header else statistics.median_high(filled)
            at = next(at for at, width in widths.items() if width >= needed)
            found.append((widths[at], -at, name))
    require(found, f"{path} has no header row with {wanted}.")
    if is_workbook and len(found) > 1:
        sheets = ", ".join(f"'{name}'" for _, _, name in found)
        raise HierMatchError(f"{path} has several sheets that could be meant: {sheets}. Save one in a file of its own.")
    _, back, name = max(found, key=lambda option: option[:2])
    below = islice(readings[name](True), -back, None)
    header = next(below)[1]
    # Joined files repeat the header.
    data = (row for row in below if row[1] != header and "".join(row[1]).strip() not in ("", "```"))
    return Table(path, [tidy(heading) for heading in header], data)


def _from_frame(frame: Frame, is_header: Callable[[list[str]], bool] | None, wanted: str) -> Table:
    """Read it as its CSV file would be, with that file's row numbers. Whole numbers beside gaps stay whole."""
    text = frame.convert_dtypes().to_csv(index=any(frame.index.names))
    rows = enumerate(csv.reader(io.StringIO(text, newline="")), start=1)
    header = [tidy(heading) for heading in next(rows)[1]]
    require(header and (not is_header or is_header(header)), f"The DataFrame needs {wanted}.")
    return Table(Path("DataFrame"), header, (row for row in rows if "".join(row[1]).strip()))


def _width(cells: list[str]) -> int:
    return max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)


def decode(path: Path, content: bytes) -> str:
    if not content:
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = (decoded.unicode_markup or "").rstrip("\x1a")
    require(
        "\0" not in text and not decoded.contains_replacement_characters,
        f"{path} is not a text file in a known encoding. Save it as CSV in UTF-8, or as .xlsx.",
    )
    return text


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _has_a_row_per_line(text: str) -> bool:
    """Many tools never quote tab-separated cells. A quote in a line with the usual number of tabs is then text."""
    usual = statistics.mode(line.count("\t") for line in text[: 2**16].splitlines() or [""])
    return not usual or all(line.count("\t") == usual for line in text.splitlines() if '"' in line)


def _read_delimited(path: Path, content: bytes) -> dict[str, Callable[[bool], Iterator[Row]]]:
    require(content.strip(), f"{path} is empty.")
    text = decode(path, content)

    def reader(delimiter: str) -> Callable[[bool], Iterator[Row]]:
        def rows(whole: bool) -> Iterator[Row]:
            part = text if whole else text[: 2**16]
            source = io.TextIOWrapper(io.BytesIO(part.encode()), "utf-8", newline="")
            if delimiter == "\t" and _has_a_row_per_line(part):
                for number, line in enumerate(source, start=1):
                    cells = line.rstrip("\r\n").split("\t")
                    yield number, list(map(_unquoted, cells)) if '"' in line else cells
                return
            # After the last line, a quote left open would swallow this marker too.
            parsed = csv.reader(chain(source, ["\x1a"]), delimiter=delimiter, skipinitialspace=True)
            start = 1
            try:
                for cells in parsed:
                    if cells and cells[-1].endswith("\x1a"):
                        require(cells == ["\x1a"] or not whole, f"{path}, row {start}: a quote is never closed.")
                        return
                    yield start, cells
                    start += 1
            except csv.Error as error:
                raise HierMatchError(f"{path}, row {start}: {error}. Is a quote left open?") from error

        return rows

    return {delimiter: reader(delimiter) for delimiter in ",;\t|"}
