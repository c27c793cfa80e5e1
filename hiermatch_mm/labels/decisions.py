"""What a table from `hiermatch label` says beside each label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

HEADINGS = ("decision", "picked", "ruled_out", "passed_in")
PHOTO_ID, LAYOUT = "photo_id", "table_layout"
VERSION = 2

LABELLED, SKIPPED, UNUSABLE = "labelled", "skipped", "unusable"
CONFIRMED = "confirmed"
"""A label that was looked at again, and kept."""
CORRECTED = "corrected"
"""A label that replaces an older one, even a finer one."""
KINDS = (LABELLED, CONFIRMED, CORRECTED, SKIPPED, UNUSABLE)

RANDOM, HARD, GRID = "random", "hard", "grid"
PICKS = (RANDOM, HARD, GRID, "")
"""How the photo came to be labelled. It is empty if its first label came from another file."""


class Decision(NamedTuple):
    kind: str
    picked: str


def layout_of(levels: Sequence[str]) -> str:
    """Each row says this, so that it outlasts any sorting and any new or moved column."""
    return f"v{VERSION}: {' > '.join(levels)}"


def suggested_and_easy(picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn indices into `PICKS` into those attributes of a `Provenance`."""
    easy = picks == PICKS.index(GRID)
    return easy | (picks == PICKS.index(HARD)), easy


def read_decision(kind: str, picked: str) -> Decision:
    """Raises a ValueError with the cause. A row that was added by hand may leave both empty."""
    decision = Decision(kind.strip().lower() or LABELLED, picked.strip().lower())
    for heading, word, words in zip(HEADINGS, decision, (KINDS, PICKS), strict=False):
        if word not in words:
            raise ValueError(f"'{word}' under {heading} is none of {', '.join(filter(None, words))}.")
    return decision
