"""The table of decisions on disk: an ordinary label file, with a row for each photo."""

import csv
import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hiermatch_mm.artifacts.work_folder import FolderLock
from hiermatch_mm.errors import require
from hiermatch_mm.files import atomic_write, checksum
from hiermatch_mm.labels.decisions import HEADINGS
from hiermatch_mm.labels.locate import Locator
from hiermatch_mm.labels.names import fold_heading, tidy
from hiermatch_mm.labels.table import read_table
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.spreadsheet import cell, path_from

Row = dict[str, str]


class Ledger:
    """Claims the file, and reads it if it is there. Columns and rows that a user added to it are kept.

    Attributes:
        rows: By their photo's absolute path.
    """

    def __init__(self, path: Path, inputs: Sequence[Path | str], images: Path | None) -> None:
        require(path.suffix.lower() == ".csv", "--out must name a .csv file.")
        self.path = path.expanduser().resolve()
        require(
            not Output(self.path, "label", inputs).is_input(),
            f"{path} is an input, and inputs are never written. If it is from `label`, name it only as --out.",
        )
        busy = f"Another `hiermatch label` is writing {path}. Open its address, or choose another --out."
        self._lock = FolderLock(self.path.with_name(f".{self.path.name}.lock"), busy)
        self._lock.acquire()
        self.rows: dict[str, Row] = {}
        self._header = ["image", *HEADINGS]
        self._lines: dict[str, bytes] = {}
        self._version = self._version_on_disk()
        try:
            if self._version:
                self._read(Locator([self.path.parent, *filter(None, [images])]))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lock.release()
        with suppress(OSError):
            self._lock.path.unlink(missing_ok=True)

    def save(self, changes: Mapping[str, Row | None], levels: Sequence[str]) -> None:
        """Replace some cells of these photos' rows, or remove the rows. It is all on the disk, or nothing changes."""
        require(
            self._version_on_disk() in (self._version, None),
            f"Another program has changed {self.path}, so this was not saved. Start `hiermatch label` again.",
        )
        spelt = {fold_heading(heading): heading for heading in self._header}
        added, at = [level for level in levels if fold_heading(level) not in spelt], self._header.index(HEADINGS[0])
        header, rows = [*self._header[:at], *added, *self._header[at:]], dict(self.rows)
        lines = {} if added else dict(self._lines)
        for image, cells in changes.items():
            lines.pop(image, None)
            if cells is None:
                rows.pop(image, None)
            else:
                old = rows.get(image) or {"image": path_from(self.path, image)}
                rows[image] = old | {spelt.get(fold_heading(key), key): cell(text) for key, text in cells.items()}
        for image in rows.keys() - lines.keys():
            lines[image] = _line([rows[image].get(heading, "") for heading in header])
        with atomic_write(self.path) as file:
            file.write(b"".join([_line(list(map(cell, header))), *map(lines.__getitem__, rows)]))
        self._header, self.rows, self._lines, self._version = header, rows, lines, self._version_on_disk()

    def _read(self, locate: Locator) -> None:
        def is_header(cells: list[str]) -> bool:
            return {"image", *HEADINGS} <= set(map(tidy, cells))

        wanted = "the columns that `label` writes, so it is left as it is. Choose another --out"
        table = read_table(self.path, is_header, wanted)
        self._header = table.header
        require(len(set(table.header)) == len(table.header), f"{self.path} has two columns with the same heading.")
        for number, cells in table.rows:
            row = dict(zip(self._header, cells, strict=False))
            image = locate(row.get("image", "").strip())
            require(self.rows.setdefault(image, row) is row, f"{self.path}, row {number}: {image} has two rows.")

    def _version_on_disk(self) -> str | None:
        """Backup and sync programs touch a file without changing it, so its times will not do."""
        return checksum(self.path) if self.path.exists() else None


def _line(cells: Sequence[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode()
