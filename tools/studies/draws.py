"""Random label budgets, and figures over several of them."""

from collections.abc import Sequence

import numpy as np

from hiermatch_mm.datasets.split import spread_evenly
from hiermatch_mm.structures import LabelTable

Figures = dict[str, float]
ALL = 10**9


def draw_labels(truth: LabelTable, fine: int, coarse: int, seed: int) -> LabelTable:
    """Keep `fine` finest labels of each class, and `coarse` more down to its parent."""
    ranks, depth = spread_evenly(truth.values[:, -1], np.random.default_rng(seed))[0], truth.hierarchy.depth
    return truth.truncate(np.select([ranks < fine, ranks < fine + coarse], [depth, depth - 1], 0))


def mean_and_spread(draws: Sequence[Figures]) -> str:
    columns = {key: [draw[key] for draw in draws] for key in draws[0]}
    return ", ".join(f"{key} {np.mean(row):.1f} ± {np.std(row, ddof=len(row) > 1):.1f}" for key, row in columns.items())
