"""The table of decisions on disk: an ordinary label file, with a row for each photo."""

import csv
import io
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from hiermatch_mm.artifacts.work_folder import FolderLock
from hiermatch_mm.errors import HierMatchError, Notice, require
from hiermatch_mm.files import atomic_write, checksum
from hiermatch_mm.labels.decisions import HEADINGS, LAYOUT, PHOTO_ID, layout_of
from hiermatch_mm.labels.formats.decision_table import is_decision_table
from hiermatch_mm.labels.identity import photo_ids
from hiermatch_mm.labels.names.spelling import fold_heading
from hiermatch_mm.labels.tables.table import read_table
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.spreadsheet import ENCODING, cell, path_near

Row = dict[str, str]
_OURS = ("image", *HEADINGS, PHOTO_ID, LAYOUT)


class Ledger:
    """Claims the file, and reads it if it is there. Columns and rows that a user added to it are kept.

    Attributes:
        rows: By their photo's absolute path, once `follow` has been told those. Others are by their row's number.
    """

    def __init__(self, path: Path, inputs: Sequence[Path | str]) -> None:
        require(path.suffix.lower() == ".csv", "--out must name a .csv file.")
        self.path = path.expanduser().resolve()
        require(
            not Output(self.path, "label", inputs).is_input(),
            f"{path} is an input, and inputs are never written. If it is from `label`, name it only as --out.",
        )
        busy = f"Another `hiermatch label` is writing {path}. Open its address, or choose another --out."
        self._lock = FolderLock(self.path.with_name(f".{self.path.name}.lock"), busy)
        self._lock.acquire()
        self.rows: dict[str | int, Row] = {}
        self._header, self._layout, self._lines = list(_OURS), "", dict[str | int, bytes]()
        self._version, self._rescued = self._version_on_disk(), Path()
        try:
            if self._version:
                self._read()
        except BaseException:
            self.close()
            raise

    def follow(self, photos: Mapping[int, str | None], levels: Mapping[str, str]) -> None:
        """Learn where each row's photo now is, and what each level is now called. The next save writes both."""
        ids, rows = photo_ids(filter(None, photos.values())), dict[str | int, Row]()
        renamed = {old: new for old, new in levels.items() if fold_heading(old) != fold_heading(new)}
        self._header = [renamed.get(heading, heading) for heading in self._header]
        for number, row in self.rows.items():
            row = {renamed.get(heading, heading): text for heading, text in row.items()}
            if (image := photos.get(int(number))) is not None:
                require(image not in rows, f"{self.path}, row {number}: {image} has two rows.")
                row = row | {"image": path_near(self.path, image), PHOTO_ID: row.get(PHOTO_ID) or ids.get(image, "")}
            rows[number if image is None else image] = row
        self.rows = rows

    def close(self) -> None:
        try:
            if self.rows and self.path.parent.is_dir() and self._version_on_disk() not in (self._version, None):
                warnings.warn(f"Another program has changed {self.path}. {self._rescue()}", Notice, stacklevel=1)
        finally:
            self._lock.release()
            with suppress(OSError):
                self._lock.path.unlink(missing_ok=True)

    def save(self, changes: Mapping[str, Row | None], levels: Sequence[str]) -> None:
        """Replace some cells of these photos' rows, or remove the rows. It is all on the disk, or nothing changes."""
        again = "so this was not saved. Start `hiermatch label` again"
        require(self.path.parent.is_dir(), f"{self.path.parent} has been moved or deleted, {again} in its new place.")
        if self._version_on_disk() not in (self._version, None):
            raise HierMatchError(f"Another program has changed {self.path}, {again}. {self._rescue()}")
        spelt = {fold_heading(heading): heading for heading in self._header}
        added, at = [level for level in levels if fold_heading(level) not in spelt], self._header.index(HEADINGS[0])
        header, rows, layout = [*self._header[:at], *added, *self._header[at:]], dict(self.rows), layout_of(levels)
        lines, ids = dict(self._lines) if layout == self._layout else {}, photo_ids(changes)
        for image, cells in changes.items():
            lines.pop(image, None)
            if cells is None:
                rows.pop(image, None)
            else:
                old = rows.get(image) or {"image": path_near(self.path, image)}
                new = {spelt.get(fold_heading(key), key): cell(text) for key, text in cells.items()}
                rows[image] = old | new | ({PHOTO_ID: ids[image]} if image in ids else {})
        for key in rows.keys() - lines.keys():
            lines[key] = _row_line(rows[key], header, layout)
        _write(self.path, header, [lines[key] for key in rows])
        self._header, self._layout, self.rows, self._lines = header, layout, rows, lines
        self._version = self._version_on_disk()

    def _rescue(self) -> str:
        """A spreadsheet that was open all along saves the table as it was then. Keep what is held here beside it."""
        if not self.rows:
            return "Nothing had been decided."
        if not self._rescued.name:
            names = (self.path.with_stem(f"{self.path.stem}_rescued_{number}") for number in count(1))
            self._rescued = next(name for name in names if not name.exists())
        _write(self._rescued, self._header, [_row_line(row, self._header, self._layout) for row in self.rows.values()])
        return f"All decisions so far are in {self._rescued}. To go on from those, give that file as --out."

    def _read(self) -> None:
        wanted = "the columns that `label` writes, so it is left as it is. Choose another --out"
        table = read_table(self.path, is_decision_table, wanted)
        rows, ours = list(table.rows), {fold_heading(heading): heading for heading in _OURS}
        if table.find(LAYOUT) is None:
            ours[fold_heading(PHOTO_ID)] = f"your {PHOTO_ID}"
        used = {at for _, cells in rows for at, text in enumerate(cells) if text.strip()}
        columns = {
            at: ours.get(fold_heading(heading), heading) or f"column {at + 1}"
            for at, heading in enumerate(table.header)
            if heading or at in used
        }
        require(len(set(columns.values())) == len(columns), f"{self.path} has two columns with the same heading.")
        self._header = list(dict.fromkeys([*columns.values(), *_OURS]))
        self.rows = {
            number: {name: cells[at] for at, name in columns.items() if at < len(cells)} for number, cells in rows
        }

    def _version_on_disk(self) -> str | None:
        """Backup and sync programs touch a file without changing it, so its times will not do."""
        return checksum(self.path) if self.path.exists() else None


def _write(path: Path, header: Sequence[str], lines: Sequence[bytes]) -> None:
    with atomic_write(path) as file:
        file.write(b"".join(["".encode(ENCODING), _line(list(map(cell, header))), *lines]))


def _row_line(row: Row, header: Sequence[str], layout: str) -> bytes:
    """Without a layout, the row keeps the one that it was read with."""
    return _line([(heading == LAYOUT and layout) or row.get(heading, "") for heading in header])


def _line(cells: Sequence[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode()
