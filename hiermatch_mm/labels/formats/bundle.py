"""An export of several files, in a folder or still zipped."""

import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.names.spelling import fold_heading
from hiermatch_mm.labels.records import MAX_FILE_BYTES, read_limited
from hiermatch_mm.labels.tables.table import read_table


class Bundle:
    """Gives files by their bare names. In a zip they may lie in one folder."""

    def __init__(self, path: Path) -> None:
        self.path, self._members = path, None
        if path.is_file():
            try:
                with zipfile.ZipFile(path) as archive:
                    names = sorted(archive.namelist(), key=lambda name: -name.count("/"))
            except zipfile.BadZipFile as error:
                raise HierMatchError(f"{path} is damaged, or is not a zip file.") from error
            self._members = {PurePosixPath(name).name: name for name in names if name.count("/") < 2}

    def has(self, *names: str) -> bool:
        return all((self.path / name).is_file() if self._members is None else name in self._members for name in names)

    def read(self, name: str) -> bytes:
        require(self.has(name := PurePosixPath(name).name), f"{self.path} has no {name}.")
        if self._members is None:
            return read_limited(self.path / name)
        try:
            with zipfile.ZipFile(self.path) as archive:
                size = archive.getinfo(self._members[name]).file_size
                require(size <= MAX_FILE_BYTES, f"{self.path / name} unpacks to more than the limit of 1 GB.")
                return archive.read(self._members[name])
        except (zipfile.BadZipFile, RuntimeError, NotImplementedError) as error:
            raise HierMatchError(f"{self.path / name} cannot be unpacked ({error}).") from error

    def rows(
        self, name: str, needed: tuple[str, ...], others: tuple[str, ...], missing: Sequence[str] = ()
    ) -> list[tuple[int, dict[str, str]]]:
        """Return a table's numbered rows, with these columns. Those of `others` that it lacks are empty.

        So is a cell that holds a word in `missing`.
        """
        marks = set(map(fold_heading, needed))
        wanted = f"the columns {', '.join(needed)}"
        table = read_table(
            self.path / name, lambda cells: marks <= {*map(fold_heading, cells)}, wanted, self.read(name)
        )
        columns = {heading: table.find(heading) for heading in (*needed, *others)}

        def text(cells: list[str], at: int | None) -> str:
            return "" if at is None or at >= len(cells) or cells[at].strip() in missing else cells[at].strip()

        return [(number, {key: text(cells, at) for key, at in columns.items()}) for number, cells in table.rows]
