"""Finds the photo that an export names only by an address or an id. Nothing is fetched."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from hiermatch_mm.labels.locate import Locator, walk_images

_OR = "\n"
_ADDRESS = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
_DEEPEST = 3
_FROM_CAMERA = re.compile(r"(?:^|/)(?:[a-z_]{1,5}\d{3,5}|\d{8})(?:\.\w+)?$")  # IMG_0001, RCNX0001 or 06150001
_SIZED = re.compile(r"/(\d+)/(original|large|medium|small|square|thumb)\.\w+$")  # a photo's id, at iNaturalist


def either(*names: str) -> str:
    """Join the ways in which one photo may be named. The first tells it from other photos."""
    return _OR.join(filter(None, map(str.strip, names))) + _OR * any(names)


def needs_finding(written: str) -> bool:
    return _OR in written or ("://" in written and bool(_ADDRESS.match(written)))


class Finder:
    """Tries each name as a path, and then its last parts anywhere under `folder`, with or without a suffix.

    It never guesses: a name is passed over if two of the `written` photos have it, or two files.
    Cameras repeat their file names, so a file is also passed over if its folders speak against it.
    """

    def __init__(self, written: Iterable[str], locate: Locator, folder: Path | None) -> None:
        self._locate, self._folder = locate, folder
        distinct = set(written)
        self._uses = Counter(key for names in distinct for key in set(_keys(names)))
        self._folders = {folder for names in distinct for folder in _folders(names)}

    def __call__(self, written: str) -> str:
        """Return the photo's path, or its first name if it is not found."""
        first, *others = written.strip(_OR).split(_OR)
        for name in (first, *(name for name in others if self._uses[next(_keys(name), "")] == 1)):
            if not _ADDRESS.match(name) and os.path.isfile(path := self._locate(name)):
                return path
        for key in _keys(written) if self._folder else ():
            if self._uses[key] == 1 and (found := self._files.get(key)) and self._fits(written, key, found):
                return found
        return first if _ADDRESS.match(first) else self._locate(first)

    def _fits(self, written: str, key: str, path: str) -> bool:
        if not _FROM_CAMERA.search(key):
            return True
        own, root = _folders(written), Path(self._folder or "").resolve()
        folders = Path(path.casefold()).parts[len(root.parts) : -1]
        if any(folder in self._folders and folder not in own for folder in folders):
            return False
        return not (own and folders and own.isdisjoint(folders))

    @cached_property
    def _files(self) -> dict[str, str | None]:
        files: dict[str, str | None] = {}
        for path in walk_images(os.path.realpath(self._folder or ""), Counter()):
            for key in set(_endings(path)):
                files[key] = None if key in files else path
        return files


def _keys(written: str) -> Iterator[str]:
    for name in filter(None, written.split(_OR)):
        yield from _endings(path := unquote(re.sub(r"[?#].*", "", name)) if _ADDRESS.match(name) else name)
        if sized := _SIZED.search(path.casefold()):
            yield from (sized[1], f"{sized[1]}_{sized[2]}")


def _folders(written: str) -> set[str]:
    return {
        folder for name in written.split(_OR) for folder in name.replace("\\", "/").casefold().split("/")[-_DEEPEST:-1]
    }


def _endings(path: str) -> Iterator[str]:
    """Yield "a/b/c.jpg", "b/c.jpg", "c.jpg", and then the same without the suffix."""
    parts = path.replace("\\", "/").casefold().split("/")[-_DEEPEST:]
    for last in dict.fromkeys((parts[-1], os.path.splitext(parts[-1])[0])):
        yield from ("/".join([*parts[start:-1], last]) for start in range(len(parts)))
