"""Out-of-fold predictions, so that validation costs no label."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from torch import Tensor

from hiermatch_mm.errors import require
from hiermatch_mm.structures import LabelTable

Classify = Callable[[Tensor], Tensor]
"""Maps features `[n, features]` to finest log-probabilities `[n, classes]`."""
_BATCH = 1024


class Rows(Protocol):
    """Features in a tensor, or on the disk."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> Tensor: ...


def in_batches(
    classify: Classify, features: Rows, rows: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield some rows at a time, with their log-probabilities. By default, all rows."""
    rows = np.arange(len(features)) if rows is None else rows
    for start in range(0, len(rows), _BATCH):
        yield rows[start : start + _BATCH], classify(features[rows[start : start + _BATCH]])


def make_folds(
    labels: LabelTable, groups: np.ndarray, scored: np.ndarray, count: int, seed: int = 0
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the rows to fit on, and the rows of `scored` to predict, for each fold.

    A group goes out whole, with its unlabelled images: a head classifies those better than new ones.
    Each class is spread over the folds as evenly as its groups allow.
    """
    require(count > 1, f"Cross-validation needs at least 2 folds, not {count}.")
    groups = np.unique(groups, return_inverse=True)[1]
    rows = np.random.default_rng(seed).permutation(scored)
    rows = rows[np.argsort(-labels.depths[rows], kind="stable")]
    _, first, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
    leads = rows[first]  # a group counts for the class of its deepest label
    order = np.lexsort((first, -sizes, *labels.values[leads].T[::-1], -labels.depths[leads]))
    starts = np.diff(labels.values[leads[order]], axis=0, prepend=-2).any(axis=1)

    folds, totals, of_class = np.full(len(groups), -1), [0] * count, [0] * count
    for group, size, starts_class in zip(groups[leads[order]].tolist(), sizes[order].tolist(), starts, strict=True):
        of_class = [0] * count if starts_class else of_class
        folds[group] = fold = min(range(count), key=lambda fold: (of_class[fold], totals[fold]))
        of_class[fold] += size
        totals[fold] += size
    folds = folds[groups]
    splits = ((np.flatnonzero(folds != fold), scored[folds[scored] == fold]) for fold in range(count))
    return [(kept, hidden) for kept, hidden in splits if len(hidden) and labels.depths[kept].any()]


def as_taught(labels: LabelTable, taught: LabelTable) -> LabelTable:
    """Remove each label whose class `taught` has no example of. So a class's only label is never a miss."""
    pairs = zip(taught.per_class(), labels.values.T, strict=True)
    is_taught = np.all([np.append(counts > 0, True)[level] for counts, level in pairs], axis=0)
    return labels.truncate(labels.depths * is_taught)
