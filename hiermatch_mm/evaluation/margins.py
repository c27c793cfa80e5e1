"""Margins of error for a share of images that have weights, and come in groups."""

import numpy as np

Numbers = np.ndarray | float


def wilson(share: Numbers, size: Numbers, z: float) -> tuple[Numbers, Numbers]:
    """Return Wilson's interval for a share of `size` independent trials, `z` standard errors wide on each side."""
    middle, half = share + z**2 / (2 * size), z * np.sqrt(np.abs(share * (1 - share)) / size + (z / (2 * size)) ** 2)
    return (middle - half) / (1 + z**2 / size), (middle + half) / (1 + z**2 / size)


def standard_error(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """Of the weighted mean, taking each group as one draw."""
    residuals = weights * (values - np.average(values, weights=weights)) / weights.sum()
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], residuals)
    return float(np.sqrt((totals**2).sum() * len(totals) / max(len(totals) - 1, 1)))


def effective_size(right: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """Return how many independent images of equal weight would say as much (Kish's design effect).

    Without both hits and misses, nothing shows how alike a group's images are, and the size is put between
    the number of groups and that of images.
    """
    share, error = float(np.average(right, weights=weights)), standard_error(right, weights, groups)
    if right.all() or not right.any() or error < 1e-9:
        return (_kish(np.bincount(np.unique(groups, return_inverse=True)[1], weights)) * _kish(weights)) ** 0.5
    return min(_kish(weights), share * (1 - share) / error**2)


def margin(right: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """Return the longer arm of the 95% interval, in points."""
    share = float(np.average(right, weights=weights))
    low, high = wilson(share, effective_size(right, weights, groups), 1.96)
    return 100 * float(max(share - low, high - share))


def _kish(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())
