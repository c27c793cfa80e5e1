"""Random label budgets, and figures over several of them."""

from collections.abc import Sequence

import numpy as np

from hiermatch_mm.structures import Hierarchy, LabelTable
from hiermatch_mm.structures.sampling import spread_evenly

Figures = dict[str, float]
ALL = 10**9


def draw_labels(truth: LabelTable, fine: int, coarse: int, seed: int) -> LabelTable:
    """Keep `fine` finest labels of each class, and `coarse` more down to its parent."""
    ranks, depth = spread_evenly(truth.values[:, -1], np.random.default_rng(seed))[0], truth.hierarchy.depth
    return truth.truncate(np.select([ranks < fine, ranks < fine + coarse], [depth, depth - 1], 0))


def corrupt(labels: LabelTable, share: float, seed: int) -> tuple[LabelTable, np.ndarray]:
    """Give a share of the labelled rows another class of their label's level. Returns the labels, and those rows."""
    rng, values, labelled = np.random.default_rng(seed), labels.values.copy(), labels.labelled(0)
    wrong = rng.permutation(labelled)[: round(share * len(labelled))]
    for row, level in zip(wrong, labels.depths[wrong] - 1, strict=True):
        size = labels.hierarchy.sizes[level]
        values[row, :level], values[row, level] = -1, (values[row, level] + rng.integers(1, max(size, 2))) % size
    return LabelTable(labels.hierarchy, values), wrong


def in_tree(labels: LabelTable, hierarchy: Hierarchy) -> LabelTable:
    """Return the same labels in another tree that has their classes."""
    return LabelTable.from_paths(hierarchy, map(labels.path, range(len(labels))))


def percent(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    return 100 * float(np.average(values, weights=weights)) if len(values) else np.nan


def mean_and_spread(draws: Sequence[Figures]) -> str:
    columns = {key: [draw[key] for draw in draws] for key in draws[0]}
    return ", ".join(f"{key} {np.mean(row):.1f} ± {np.std(row, ddof=len(row) > 1):.1f}" for key, row in columns.items())
