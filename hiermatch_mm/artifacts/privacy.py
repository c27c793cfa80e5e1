"""Keeps photos and paths out of what goes into a model folder."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_PLACES = ("labels", "images", "val", "test", "data_root", "save_dir")


def without_paths(value: Any, key: str = "") -> Any:
    """Copy settings, with each file under its bare name. A folder's own name may be a person's or a client's."""
    if isinstance(value, Mapping):
        return {name: without_paths(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(without_paths(item, key) for item in value)
    if isinstance(value, str | os.PathLike):
        path = Path(os.path.expanduser(value))
        if key in _PLACES or (len(path.parts) > 1 and (path.is_absolute() or os.path.lexists(path))):
            return "<folder>" if os.path.isdir(path) else path.name
    return value


def without_thumbnails(mistakes: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [{key: value for key, value in mistake.items() if key != "jpeg"} for mistake in mistakes]


def mark(path: Path | str) -> str:
    """Stands for a path: it recognises the same one again, and does not spell it out."""
    return hashlib.sha256(os.fsencode(Path(path).absolute())).hexdigest()[:16]


def label_marks(meta: Mapping[str, Any]) -> list[str]:
    """Return the marks of the label files that a checkpoint was trained on."""
    if "label_marks" in meta:
        return meta["label_marks"]
    labels = (meta["config"].get("dataset") or {}).get("labels") or ()
    return [mark(path) for path in ([labels] if isinstance(labels, str) else labels) if isinstance(path, str)]
