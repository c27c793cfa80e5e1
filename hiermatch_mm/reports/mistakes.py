"""The worst held-out mistakes, and their thumbnails."""

import base64
import io
import os
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hiermatch_mm.datasets import Images
from hiermatch_mm.datasets.file_images import FileImages
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation import Predictions
from hiermatch_mm.files import checksum
from hiermatch_mm.images.decode import read_image
from hiermatch_mm.labels.locate import existing, walk_images
from hiermatch_mm.structures import UNKNOWN, Hierarchy

_COUNT, _SIDE = 24, 96


def worst_mistakes(predictions: Predictions, images: Images, hierarchy: Hierarchy) -> list[dict[str, Any]]:
    """Return those that go wrong highest in the tree, and of those the most confident.

    Each has a thumbnail. A file also has its bare name, and the size and checksum by which it is found again.
    """
    wrong = (predictions.paths != predictions.labels) & (predictions.labels != UNKNOWN)
    rows = np.flatnonzero(wrong.any(axis=1))
    levels = wrong[rows].argmax(axis=1)
    mistakes = []
    for at in np.lexsort((-predictions.confidence[rows, levels], levels))[:_COUNT]:
        row, depth = rows[at], int((predictions.labels[rows[at]] != UNKNOWN).sum())
        pixels = images.load(predictions.images[row : row + 1])[0].cpu().expand(3, -1, -1).numpy()
        mistakes.append(
            {
                "label": hierarchy.paths[depth - 1][predictions.labels[row, depth - 1]],
                "predicted": hierarchy.paths[-1][predictions.paths[row, -1]],
                "confidence": float(predictions.confidence[row, levels[at]]),
                "jpeg": _thumbnail(pixels),
            }
        )
        if isinstance(images, FileImages):
            path = images.paths[predictions.images[row]]
            mistakes[-1] |= {"name": _name(path), "bytes": os.path.getsize(path), "sha256": checksum(path)}
    return mistakes


def first_wrong(label: Sequence[str], predicted: Sequence[str]) -> Sequence[str]:
    """Return the predicted path down to its first wrong class, which is the one that a mistake's confidence is of."""
    right = sum(label[:depth] == predicted[:depth] for depth in range(1, len(label) + 1))
    return predicted[: right + 1]


def with_thumbnails(mistakes: Sequence[dict[str, Any]], folders: Sequence[str | Path]) -> list[dict[str, Any]]:
    """Add each mistake's thumbnail and file name, wherever under these folders its photo now lies."""
    sizes, found = {mistake.get("bytes") for mistake in mistakes}, dict[str | None, str]()
    for folder in map(existing, folders):
        require(folder.is_dir(), f"{folder} is not a folder.")
        for path in walk_images(str(folder), Counter()):
            with suppress(OSError):
                if os.path.getsize(path) in sizes:
                    found.setdefault(checksum(path), path)
    shown = [dict(mistake) for mistake in mistakes]
    for mistake in shown:
        if photo := found.get(mistake.get("sha256")):
            mistake |= {"jpeg": _thumbnail(read_image(photo, (3, _SIDE, _SIDE))), "name": _name(photo)}
    if missing := sum("jpeg" not in mistake for mistake in shown):
        warnings.warn(f"The photos of {missing} of the {len(shown)} mistakes were not found.", Notice, stacklevel=1)
    return shown


def _name(path: str) -> str:
    return os.fsencode(os.path.basename(path)).decode(errors="replace")  # a file's name need not be valid text


def _thumbnail(pixels: np.ndarray) -> str:
    picture, encoded = Image.fromarray(pixels.transpose(1, 2, 0)), io.BytesIO()
    picture.thumbnail((_SIDE, _SIDE))
    picture.save(encoded, "JPEG", quality=90)
    return base64.b64encode(encoded.getvalue()).decode()
