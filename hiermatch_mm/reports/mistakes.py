"""The worst held-out mistakes, with thumbnails, in a form that needs no dataset later."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from hiermatch_mm.datasets import Images
from hiermatch_mm.evaluation import Guesses
from hiermatch_mm.structures import UNKNOWN, Hierarchy

_COUNT, _SIDE = 24, 96


def worst_mistakes(guesses: Guesses, images: Images, hierarchy: Hierarchy) -> list[dict[str, Any]]:
    """Return those that go wrong highest in the tree, and of those the most confident."""
    wrong = (guesses.paths != guesses.labels) & (guesses.labels != UNKNOWN)
    rows = np.flatnonzero(wrong.any(axis=1))
    levels = wrong[rows].argmax(axis=1)
    mistakes = []
    for at in np.lexsort((-guesses.confidence[rows, levels], levels))[:_COUNT]:
        row, depth = rows[at], int((guesses.labels[rows[at]] != UNKNOWN).sum())
        pixels = images.load(guesses.images[row : row + 1])[0].cpu().expand(3, -1, -1).permute(1, 2, 0).numpy()
        picture, encoded = Image.fromarray(pixels), io.BytesIO()
        picture.thumbnail((_SIDE, _SIDE))
        picture.save(encoded, "JPEG", quality=90)
        mistakes.append(
            {
                "label": hierarchy.paths[depth - 1][guesses.labels[row, depth - 1]],
                "predicted": hierarchy.paths[-1][guesses.paths[row, -1]],
                "confidence": float(guesses.confidence[row, levels[at]]),
                "jpeg": base64.b64encode(encoded.getvalue()).decode(),
            }
        )
    return mistakes
