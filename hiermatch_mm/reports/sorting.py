"""Photos sorted into class folders, as links or copies. None is ever moved, and no file is replaced."""

import filecmp
import os
import re
import shutil
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.files import atomic_write

NO_ANSWER = "unlabelled"  # so that `fit` reads the folder as it was meant
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


class Sorter:
    """Fills a folder that is new or empty, so that no photo ends up under both an old answer and a new one."""

    def __init__(self, folder: Path, copy: bool, searched: Sequence[str]) -> None:
        is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
        require(is_free, f"{folder} is not empty. Sort into a new folder.")
        for path in searched:
            inside = folder.resolve().is_relative_to(Path(path).resolve())
            require(
                not inside, f"{folder} lies in {path}, so its photos would be found twice. Sort into another folder."
            )
        self.folder, self.copy = folder, copy

    def place(self, image: str, names: Sequence[str]) -> None:
        """Put a photo under its class path. Of different photos with one name, later ones get a number."""
        parent, source = self.folder.joinpath(*map(_as_folder, names or [NO_ANSWER])), Path(image)
        for number in count(1):
            target = parent / (source.name if number == 1 else f"{source.stem}_{number}{source.suffix}")
            if not os.path.lexists(target):
                break
            if filecmp.cmp(source, target, shallow=False):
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
    """A class's name may hold what a file system would take for a path, or refuse."""
    safe = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$', "_", name.encode()[:200].decode(errors="ignore"))
    return f"_{safe}" if _RESERVED.fullmatch(safe) else safe
