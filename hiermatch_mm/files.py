"""File writes that happen whole or not at all. Results go through `outputs`, which decides what may be replaced."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from hiermatch_mm.errors import HierMatchError


def partial_of(path: Path) -> Path:
    """Where a file lies until it is whole."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def atomic_write(path: Path, before_replacing: Callable[[Path], None] | None = None) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once all of it is on the disk."""
    partial = partial_of(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if before_replacing:
                before_replacing(partial)
            if os.name != "nt" and path.exists():  # Windows cannot replace or delete a read-only file
                with suppress(OSError):
                    shutil.copymode(path, partial)
            _replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise HierMatchError(f"Cannot write {path}: {error.strerror or error}.") from error


def _replace(new: Path, old: Path) -> None:
    """On Windows, a virus scanner or a sync program may hold a file for a moment."""
    for pause in (0.05, 0.2, 0.75, 2):
        with suppress(PermissionError):
            return os.replace(new, old)
        time.sleep(pause)
    os.replace(new, old)


def checksum(path: Path | str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def to_json(content: Any, indent: int | None = 2) -> bytes:
    return (json.dumps(content, indent=indent, ensure_ascii=False) + "\n").encode()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise HierMatchError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise HierMatchError(f"{path} is not valid JSON: {error}.") from error
