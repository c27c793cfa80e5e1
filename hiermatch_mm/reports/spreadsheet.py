"""CSV files whose text stays text when a spreadsheet opens them."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from hiermatch_mm.labels.locate import as_text
from hiermatch_mm.outputs import Output

ENCODING = "utf-8-sig" if os.name == "nt" else "utf-8"
"""Without that mark, Excel on Windows garbles accents."""
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def as_path(path: str) -> str:
    """Spell a relative path so that it needs no guard, and still names the file."""
    return f"./{path}" if path.startswith(_FORMULA) else path


def path_from(table: Path, image: str) -> str:
    """Spell an image's path from a table's folder if it lies under that, so that both can be moved together."""
    folder = table.resolve().parent
    is_under = Path(image).is_relative_to(folder)
    return as_text(as_path(Path(image).relative_to(folder).as_posix()) if is_under else image)


def path_near(table: Path, image: str) -> str:
    """The same, but also for an image beside that folder, as long as they share more than a drive."""
    try:
        shared = Path(os.path.commonpath([table.parent, image]))
    except ValueError:  # they are on two drives
        return as_text(image)
    return as_text(as_path(Path(os.path.relpath(image, table.parent)).as_posix()) if shared.name else image)


def cell(value: str | float | None) -> str:
    """Text that looks like a formula gets a leading apostrophe, which our readers drop."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA) else value
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


def write_csv(out: Output, header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> None:
    """Write rows as they come."""
    with out.open() as file:
        text = io.TextIOWrapper(file, ENCODING, errors="surrogateescape", newline="", write_through=True)
        writer = csv.writer(text)
        writer.writerow(map(cell, header))
        writer.writerows(map(cell, row) for row in rows)
        text.detach()
