"""Remembers work done on images, between runs."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from hiermatch_mm.errors import HierMatchError


def cache_folder() -> Path:
    return Path(os.environ.get("HIERMATCH_CACHE") or user_cache_path("hiermatch-mm", appauthor=False))


def file_version(path: str, status: os.stat_result) -> bytes:
    """The change time is there for editors and copies that keep the size and the modification time."""
    facts = (os.fsencode(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hashlib.blake2b(repr(facts).encode(), digest_size=20).digest()


class Cache:
    """A table of bytes by key, in SQLite. What was put survives a kill."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @classmethod
    @contextmanager
    def open(cls, name: str) -> Iterator["Cache"]:
        """Open a table in the cache folder. If that cannot be written, the table is in memory."""
        path = _path(name)
        try:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                connection = _connect(path)
            except (OSError, sqlite3.Error):
                connection = _connect(":memory:")
            with closing(connection):
                yield cls(connection)
        except sqlite3.Error as error:
            raise HierMatchError(
                f"The cache {path} failed: {error}. It is safe to delete, and HIERMATCH_CACHE moves it."
            ) from error

    @staticmethod
    def remove(name: str) -> None:
        with suppress(OSError):
            _path(name).unlink()

    def get(self, key: bytes) -> bytes | None:
        row = self._connection.execute("SELECT vector FROM features WHERE image = ?", (key,)).fetchone()
        return None if row is None else row[0]

    def put(self, items: Iterable[tuple[bytes, bytes]]) -> None:
        with self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", items)


def _path(name: str) -> Path:
    return cache_folder() / f"{name}.sqlite"


def _connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=120)
    connection.execute("CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, vector BLOB NOT NULL)")
    return connection
