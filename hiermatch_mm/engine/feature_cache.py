"""Remembers each image's features, so that a frozen backbone sees it only once."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from hiermatch_mm.errors import HierMatchError


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hiermatch-mm")
    return Path(os.environ.get("HIERMATCH_CACHE") or default)


class FeatureCache:
    """An SQLite table from an image's version to its features. What was put survives a kill."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @classmethod
    @contextmanager
    def open(cls, embedder: str) -> Iterator["FeatureCache"]:
        """Open the cache of the backbone and preprocessing that have this checksum."""
        path = cache_folder() / f"features-{embedder}.sqlite"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(path, timeout=120)) as connection:
                connection.execute("CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, vector BLOB NOT NULL)")
                yield cls(connection)
        except sqlite3.Error as error:
            raise HierMatchError(
                f"The feature cache {path} failed: {error}. It is safe to delete, and HIERMATCH_CACHE moves it."
            ) from error

    def get(self, image: bytes) -> np.ndarray | None:
        row = self._connection.execute("SELECT vector FROM features WHERE image = ?", (image,)).fetchone()
        return None if row is None else np.frombuffer(row[0], "<f4")

    def put(self, images: Iterable[bytes], vectors: np.ndarray) -> None:
        rows = zip(images, (vector.astype("<f4").tobytes() for vector in vectors), strict=True)
        with self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", rows)
