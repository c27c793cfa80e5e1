"""Photos sorted into class folders, as links or copies. None is ever moved, and no file is replaced."""

import os
import re
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.files import atomic_write, checksum

NO_ANSWER = "unlabelled"  # so that `fit` reads the folder as it was meant
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_UNFINISHED = ".hiermatch-sorting"


class Sorter:
    """Fills a folder that is new or empty, so that no photo ends up under both an old answer and a new one.

    Args:
        job: Whatever decides the answers. A stopped run may go on in its folder if that is the same.
    """

    def __init__(self, folder: Path, copy: bool, searched: Sequence[str], job: object = None) -> None:
        self._mark, self._job = folder / _UNFINISHED, repr((job, copy, [os.path.abspath(path) for path in searched]))
        goes_on = self._mark.is_file() and self._mark.read_text(encoding="ascii") == ascii(self._job)
        is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
        require(is_free or goes_on, f"{folder} is not empty. Sort into a new folder.")
        for path in searched:
            inside = folder.resolve().is_relative_to(Path(path).resolve())
            require(
                not inside, f"{folder} lies in {path}, so its photos would be found twice. Sort into another folder."
            )
        self.folder, self.copy = folder, copy
        self._namesakes: dict[Path, tuple[int, set[str]]] = {}

    def finish(self) -> None:
        self._mark.unlink(missing_ok=True)

    def place(self, image: str, names: Sequence[str]) -> None:
        """Put a photo under its class path. Of different photos with one name, later ones get a number."""
        parent, source = self.folder.joinpath(*map(_as_folder, names or [NO_ANSWER])), Path(image)
        if not self._mark.exists():
            with atomic_write(self._mark) as file:
                file.write(ascii(self._job).encode())
        first, contents = self._namesakes.get(parent / source.name, (1, set()))
        for number in count(first):  # each file in the way is read once, however many photos have its name
            target = parent / (source.name if number == 1 else f"{source.stem}_{number}{source.suffix}")
            if not os.path.lexists(target):
                break
            with suppress(OSError):
                contents.add(checksum(target))
        if number > 1:
            self._namesakes[parent / source.name] = number, contents
            if checksum(source) in contents:
                return
        if self.copy:
            with open(source, "rb") as original, atomic_write(target) as file:
                shutil.copyfileobj(original, file)
            return
        parent.mkdir(parents=True, exist_ok=True)
        try:
            target.symlink_to(source.resolve())
        except OSError as error:
            raise HierMatchError(f"Cannot make a link in {parent}: {error.strerror}. Add --copy.") from error


def _as_folder(name: str) -> str:
    """A name may hold what a file system would take for a path, or refuse. A checksum keeps such names apart."""
    safe = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$', "_", name.encode()[:200].decode(errors="ignore"))
    safe = f"_{safe}" if _RESERVED.fullmatch(safe) else safe
    return safe if safe == name else f"{safe}_{zlib.crc32(name.encode()):08x}"
