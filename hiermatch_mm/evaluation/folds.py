"""Out-of-fold predictions, so that validation costs no label."""

from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor

from hiermatch_mm.errors import require
from hiermatch_mm.progress import progress_bar
from hiermatch_mm.structures import LabelTable

Classify = Callable[[Tensor], Tensor]
"""Maps features `[n, features]` to finest log-probabilities `[n, classes]`."""
_BATCH = 1024


def in_batches(
    classify: Classify, features: Tensor, rows: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield some rows at a time, with their log-probabilities. By default, all rows."""
    rows = np.arange(len(features)) if rows is None else rows
    for start in range(0, len(rows), _BATCH):
        yield rows[start : start + _BATCH], classify(features[rows[start : start + _BATCH]])


def out_of_fold(
    fit: Callable[[Tensor, LabelTable], Classify], features: Tensor, labels: LabelTable, folds: int, seed: int = 0
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield the labelled rows, with log-probabilities from a head that was fitted without them.

    They do not stay as unlabelled images, which a head classifies better than new ones.
    """
    require(folds > 1, f"Cross-validation needs at least 2 folds, not {folds}.")
    rows = np.random.default_rng(seed).permutation(labels.labelled(0))
    rows = rows[np.lexsort((*labels.values[rows].T[::-1], labels.depths[rows]))]  # dealt out class by class
    with progress_bar("Cross-validating", folds) as advance:
        for hidden in (rows[fold::folds] for fold in range(min(folds, len(rows)))):
            kept = np.setdiff1d(np.arange(len(labels)), hidden)
            yield from in_batches(fit(features[kept], labels.take(kept)), features, hidden)
            advance(1)
