"""Features on disk, by the content of their image and the fingerprint of their encoder.

A shard is one NumPy file with some keys, their vectors and a checksum for each. It is written once, under a name of
its own, so any number of processes can fill a store, and a stopped one loses only its last seconds.
"""

import secrets
import time
import warnings
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from hiermatch_mm.cache import cache_folder
from hiermatch_mm.errors import HierMatchError, Notice
from hiermatch_mm.files import atomic_write

KEY = np.dtype("S16")
_SECONDS, _BYTES = 30, 2**26


class FeatureStore:
    """Holds only its keys in memory. As a context, it saves what was added on the way out."""

    def __init__(self, fingerprint: str, length: int) -> None:
        self.folder, self.length = cache_folder() / "features" / fingerprint, length
        self._added: list[tuple[Sequence[bytes], np.ndarray]] = []
        self._saved_at, self._can_save = time.monotonic(), True
        self._shards: list[Path] = []
        keys = [np.empty(0, KEY)]
        for path in sorted(self.folder.glob("*.npy")):
            with suppress(Exception):  # a damaged shard's images are embedded again
                keys.append(np.array(np.load(path, mmap_mode="r")["keys"][0], KEY).ravel())
                self._shards.append(path)
        self._starts = np.cumsum([len(part) for part in keys])
        self._keys, self._places = np.unique(np.concatenate(keys), return_index=True)

    def __len__(self) -> int:
        return len(self._keys)

    def __enter__(self) -> "FeatureStore":
        return self

    def __exit__(self, *_: object) -> None:
        self._save()

    def read(self, keys: Sequence[bytes], out: np.ndarray) -> np.ndarray:
        """Fill the rows of `out` whose keys were there when the store was opened, and say which those are."""
        wanted = np.array(keys, KEY)
        if not len(self):
            return np.zeros(len(wanted), dtype=bool)
        at = np.searchsorted(self._keys, wanted).clip(max=len(self) - 1)
        found, places = self._keys[at] == wanted, self._places[at]
        shards = np.searchsorted(self._starts, places, side="right") - 1
        rows = np.flatnonzero(found)[np.argsort(shards[found], kind="stable")]
        for part in np.split(rows, np.flatnonzero(np.diff(shards[rows])) + 1) if len(rows) else ():
            path, inside = self._shards[shards[part[0]]], places[part] - self._starts[shards[part[0]]]
            try:
                shard = np.load(path, mmap_mode="r")
                vectors, sums = shard["vectors"][0][inside], shard["checksums"][0][inside]
                is_whole = np.array_equal(sums, _checksums(wanted[part], vectors))
            except Exception:  # the cache may be deleted at any time, and a damaged header raises almost any error
                is_whole = False
            if is_whole:
                out[part] = vectors
            else:
                found[part] = False
                with suppress(OSError):  # or it would hide the features that are about to replace its own
                    path.unlink()
        return found

    def add(self, keys: Sequence[bytes], vectors: np.ndarray) -> None:
        self._added.append((keys, vectors))
        if time.monotonic() - self._saved_at > _SECONDS or len(self._added) * vectors.nbytes > _BYTES:
            self._save()

    def _save(self) -> None:
        added, self._added, self._saved_at = self._added, [], time.monotonic()
        keys = [key for part, _ in added for key in part]
        if not (keys and self._can_save):
            return
        size = (len(keys),)
        shard = np.empty(1, [("keys", KEY, size), ("vectors", "<f4", (*size, self.length)), ("checksums", "<u4", size)])
        shard["keys"], shard["vectors"] = keys, np.concatenate([vectors for _, vectors in added])
        shard["checksums"] = _checksums(shard["keys"][0], shard["vectors"][0])
        try:
            with atomic_write(self.folder / f"{secrets.token_hex(8)}.npy") as file:
                np.save(file, shard)
        except HierMatchError as error:
            self._can_save = False
            message = f"{error} These features will be computed again next time. HIERMATCH_CACHE moves the cache."
            warnings.warn(message, Notice, stacklevel=1)


def _checksums(keys: np.ndarray, vectors: np.ndarray) -> list[int]:
    return [zlib.crc32(vector, zlib.crc32(key)) for key, vector in zip(keys.tolist(), vectors, strict=True)]
