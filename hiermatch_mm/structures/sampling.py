"""Random samples in which every class gets its turn."""

import numpy as np


def spread_evenly(classes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Give each image a random rank within its class. Returns the ranks and each image's class size.

    Taking images in order of rank / size fills classes in proportion, rounded up, so that every
    class gets one before any gets two (Adams's method of apportionment).
    """
    order = np.lexsort((rng.random(len(classes)), classes))
    sizes = np.bincount(classes)
    ranks = np.empty(len(classes), dtype=np.int64)
    ranks[order] = np.arange(len(classes)) - (sizes.cumsum() - sizes)[classes[order]]
    return ranks, sizes[classes]


def first_of_each(classes: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return the positions of `most` images, with classes taking turns. Every class gets one, even beyond that."""
    ranks = spread_evenly(classes, rng)[0]
    return np.argsort(ranks, kind="stable")[: max(most, int((ranks == 0).sum()))]
