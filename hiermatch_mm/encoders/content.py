"""Keys that stand for an image's content, wherever it lies."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hiermatch_mm.cache import Cache, file_version
from hiermatch_mm.files import checksum
from hiermatch_mm.images.decode import Picture
from hiermatch_mm.progress import prefetched, progress_bar
from hiermatch_mm.structures import Sample

NO_KEY = b""
_CHUNK = 64


def content_key(picture: Picture) -> bytes:
    """A file that cannot be opened has `NO_KEY`, and its error comes when it is decoded. So has a PIL image."""
    if isinstance(picture, Sample):
        return _with_box(content_key(picture.path), picture)
    if isinstance(picture, np.ndarray):
        return text_key(repr((picture.shape, picture.dtype.str)), picture.tobytes())
    if isinstance(picture, str | Path) and os.path.isfile(picture):
        try:
            return bytes.fromhex(checksum(picture))[:16]
        except OSError:
            pass
    return NO_KEY


def text_key(text: str, more: bytes = b"") -> bytes:
    return hashlib.sha256(text.encode(errors="replace") + more).digest()[:16]


def version_of(picture: Picture) -> bytes:
    """Return what is quick to find, and changes if a file does."""
    if isinstance(picture, Sample):
        return _with_box(version_of(picture.path), picture)
    try:
        return file_version(str(picture), os.stat(picture)) if isinstance(picture, str | Path) else NO_KEY
    except (OSError, ValueError):
        return NO_KEY


def _with_box(key: bytes, sample: Sample) -> bytes:
    return text_key(repr(list(map(float, sample.box))), key) if key and sample.box is not None else key


def content_keys(pictures: Sequence[Picture], versions: Sequence[bytes]) -> list[bytes]:
    """As `content_key`, but a file that has not changed or moved is not read again."""
    with Cache.open("contents-1") as cache:
        keys = [(version and cache.get(version)) or NO_KEY for version in versions]
        unknown = [row for row, key in enumerate(keys) if not key]
        chunks = (unknown[start : start + _CHUNK] for start in range(0, len(unknown), _CHUNK))
        with progress_bar("Looking for stored features", len(unknown)) as advance:
            for rows, found in prefetched(lambda rows: [content_key(pictures[row]) for row in rows], chunks):
                for row, key in zip(rows, found, strict=True):
                    keys[row] = key
                cache.put((versions[row], keys[row]) for row in rows if versions[row] and keys[row])
                advance(len(rows))
    return keys
