"""Out-of-fold predictions, so that validation costs no label."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
from torch import Tensor

from hiermatch_mm.errors import require
from hiermatch_mm.structures import LabelTable

Classify = Callable[[Tensor], Tensor]
"""Maps features `[n, features]` to finest log-probabilities `[n, classes]`."""
T = TypeVar("T")
_BATCH = 1024


class Features(Protocol):
    """A table of features in memory or on the disk. An array of indices gives a new tensor."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: np.ndarray, /) -> Tensor: ...


def in_batches(read: Callable[[np.ndarray], T], indices: np.ndarray) -> Iterator[tuple[np.ndarray, T]]:
    """Yield some positions in `indices` at a time, with what is read for the indices there."""
    for start in range(0, len(indices), _BATCH):
        positions = np.arange(start, min(start + _BATCH, len(indices)))
        yield positions, read(indices[positions])


def predict(classify: Classify, features: Features, indices: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor]]:
    """As `in_batches`, with those images' log-probabilities."""
    return in_batches(lambda some: classify(features[some]), indices)


@dataclass(frozen=True)
class Fold(Generic[T]):
    """A model, and some images that it was fitted without, with the labels of theirs that can judge it."""

    model: T
    indices: np.ndarray
    labels: LabelTable


def out_of_fold(
    fit: Callable[[np.ndarray], T],
    labels: LabelTable,
    groups: np.ndarray,
    scored: np.ndarray,
    count: int = 5,
    seed: int = 0,
    enough: int | None = None,
) -> Iterator[Fold[T]]:
    """Cross-validate: for each fold, call `fit` with the indices outside it.

    A label whose class has none outside its fold is withheld, so that a class's only label is never a miss.

    Args:
        scored: The indices of the images to hold out.
        enough: Stop after the fold that brings this many of the deepest labels.
    """
    deepest, so_far = labels.depths == labels.depths.max(), 0
    for kept, hidden in make_folds(labels, groups, scored, count, seed):
        if enough and deepest[hidden].sum() > 4 * enough:
            size = 4 * enough * len(hidden) // deepest[hidden].sum()
            hidden = np.sort(np.random.default_rng(seed).permutation(hidden)[:size])
        yield Fold(fit(kept), hidden, as_taught(labels.take(hidden), labels.take(kept)))
        so_far += deepest[hidden].sum()
        if enough and so_far >= enough:
            return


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
    """Remove each label whose class `taught` has no example of."""
    pairs = zip(taught.per_class(), labels.values.T, strict=True)
    is_taught = np.all([np.append(counts > 0, True)[level] for counts, level in pairs], axis=0)
    return labels.truncate(labels.depths * is_taught)
