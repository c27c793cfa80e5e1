"""Finding image files: by walking folders, and from the paths that a label file gives."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from hiermatch_mm.errors import HierMatchError, nearest

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".heic", ".heif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
SUFFIXES |= {".ppm", ".pgm"}
_CLUTTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__")
_OTHER_PHOTOS = (".cr2", ".cr3", ".nef", ".arw", ".dng", ".orf", ".raf", ".rw2", ".jxl", ".psd")
_VIDEOS = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".mts", ".wmv", ".mpg", ".webm")


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def walk_images(root: str, passed_over: Counter[str]) -> Iterator[str]:
    return (path for path in walk_files(root, passed_over) if suffix_of(path) in SUFFIXES)


def walk_files(root: str, passed_over: Counter[str], _inside: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the files under a folder in a fixed order, and count the formats and folders that cannot be read."""
    real = os.path.realpath(root)
    if real in _inside:  # a link to a folder above
        return
    try:
        with os.scandir(root) as entries:
            found = sorted(_list_entries(entries, passed_over))
    except OSError as error:
        passed_over[f"The folder {root} was left out: {error.strerror}."] += 1
        return
    for is_folder, name in found:
        if name.startswith(".") or name in _CLUTTER:
            continue
        if is_folder:
            yield from walk_files(os.path.join(root, name), passed_over, (*_inside, real))
        elif (suffix := suffix_of(name)) in _OTHER_PHOTOS or suffix in _VIDEOS:
            passed_over[suffix] += 1
        elif suffix in SUFFIXES or os.path.isfile(os.path.join(root, name)):  # a missing photo is reported later
            yield os.path.join(root, name)


def _list_entries(entries: Iterable[os.DirEntry[str]], passed_over: Counter[str]) -> Iterator[tuple[bool, str]]:
    for entry in entries:
        try:
            yield entry.is_dir(), entry.name
        except OSError as error:  # a link that leads to itself, or somewhere forbidden
            passed_over[f"{entry.path} was left out: {error.strerror}."] += 1


def require_some(paths: Sequence[str]) -> None:
    """Refuse a folder that is not there, and a list of images of which none is."""
    missing = [path for path in paths if not os.path.exists(path)]
    for path in missing:
        if len(missing) == len(paths) or suffix_of(path) not in (*SUFFIXES, *_OTHER_PHOTOS):
            existing(path)


def existing(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if not path.exists():
        match = nearest(path.name, os.listdir(path.parent), cutoff=0.7) if path.parent.is_dir() else None
        raise HierMatchError(f"There is no {path}." + (f" Did you mean {path.with_name(match)}?" if match else ""))
    return path


def describe_passed_over(root: Path | str, passed_over: Counter[str]) -> list[str]:
    notices = [notice for notice in passed_over if notice not in (*_OTHER_PHOTOS, *_VIDEOS)]
    for suffixes, kind, remedy in (
        (_OTHER_PHOTOS, "photos in formats that cannot be read", "Convert them to JPEG"),
        (_VIDEOS, "videos", "Save some of their frames as photos"),
    ):
        if counts := ", ".join(f"{passed_over[suffix]:,} {suffix}" for suffix in suffixes if suffix in passed_over):
            notices.append(f"{root}: {kind} were left out ({counts}). {remedy}.")
    return notices


def as_text(path: str) -> str:
    """Spell the bytes of a file's name that are no valid text as %E9 and the like. A `Locator` finds it again."""
    return re.sub("[\udc80-\udcff]", lambda found: f"%{ord(found[0]) - 0xDC00:X}", path)


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", as_text(name)).casefold()


class Locator:
    """Gives each image one absolute path, however a file spells it.

    Case and the composition of accents may differ from the disk's, as they may on the systems
    where label files are often written. Each folder is listed once.
    """

    def __init__(self, bases: Sequence[Path]) -> None:
        self._bases = [os.path.abspath(base) for base in bases]
        self._folders: dict[str, list[tuple[str, set[str]]]] = {}
        self._listings: dict[str, set[str]] = {}
        self._loose: dict[str, dict[str, str | None]] = {}

    def __call__(self, written: str) -> str:
        """Return the image's path under the first base that has it, or where it should have been."""
        folder, slash, name = written.replace("\\", "/").rpartition("/")
        if (places := self._folders.get(folder + slash)) is None:
            joined = (os.path.join(base, os.path.expanduser(folder + slash)) for base in self._bases)
            places = [(os.path.join(place, ""), self._list(place)) for place in map(self._find_folder, joined)]
            self._folders[folder + slash] = places
        for place, names in places:
            if name in names:
                return place + name
            if names and (match := self._match(os.path.dirname(place), name)):
                return place + match
        return places[0][0] + name

    def _find_folder(self, path: str) -> str:
        if not os.path.isdir(path):
            parent, name = os.path.split(os.path.normpath(path))
            if name:
                parent = self._find_folder(parent)
                path = os.path.join(parent, self._match(parent, name) or name)
        return os.path.realpath(path)

    def _list(self, folder: str) -> set[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = set(os.listdir(folder))
            except OSError:
                self._listings[folder] = set()
        return self._listings[folder]

    def _match(self, folder: str, name: str) -> str | None:
        if folder not in self._loose:
            loose = self._loose[folder] = {}
            for other in self._list(folder):
                loose[_loosely(other)] = None if _loosely(other) in loose else other  # never guess between two
        return self._loose[folder].get(_loosely(name))
