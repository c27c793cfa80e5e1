"""One score for ordinary new images, from labels that need be neither many nor typical."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hiermatch_mm.evaluation.margins import margin
from hiermatch_mm.evaluation.predictions import Predictions
from hiermatch_mm.evaluation.scores import Scores
from hiermatch_mm.structures import UNKNOWN, Hierarchy, LabelTable, Provenance

_FEWEST_ORDINARY, _PRIOR_LABELS = 20, 4
_WIDEST_MARGIN, _LEAST_COVER = 30, 0.5
Shares = Sequence[np.ndarray] | None
"""Each class's share of ordinary images, by level. None if the scored images are themselves ordinary."""


def rows_to_score(labels: LabelTable, provenance: Provenance) -> np.ndarray:
    """Return the labelled rows, without copies.

    Suggested images are hard. They count only if few others are there, or none of their class. Easy ones never do.
    """
    depths = labels.depths * ~provenance.easy
    ordinary = (depths > 0) & ~provenance.suggested
    is_enough = (depths[ordinary] == depths.max()).sum() >= _FEWEST_ORDINARY
    classes = labels.codes()
    rows = np.flatnonzero(depths * (ordinary | ~is_enough | ~np.isin(classes, classes[ordinary])))
    rows = rows[np.argsort(-depths[rows], kind="stable")]
    return np.sort(rows[np.unique(provenance.contents[rows], return_index=True)[1]])


def class_shares(hierarchy: Hierarchy, sizes: np.ndarray) -> list[np.ndarray]:
    """Turn the finest classes' numbers of images into shares at every level."""
    return [np.bincount(ancestors, sizes) / sizes.sum() for ancestors in hierarchy.lineages().T]


def weights_of(labels: np.ndarray, shares: Shares) -> np.ndarray:
    """Weigh labels `[n, levels]` so that each one's deepest class has about its share."""
    weights, depths = np.ones(len(labels)), (labels != UNKNOWN).sum(axis=1)
    for level, of_class in enumerate(() if shares is None else shares[: labels.shape[1]]):
        classes = labels[depths == level + 1, level]
        weights[depths == level + 1] = _class_weights(np.bincount(classes, minlength=len(of_class)), of_class)[classes]
    return weights


def _class_weights(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the weight of one label of each class. A few labels say little about their class, so the part of its
    share that they cannot speak for is spread over all labels."""
    own = shares * counts / (counts + _PRIOR_LABELS)
    rest = (shares[counts > 0] - own[counts > 0]).sum() + 1e-9
    return counts.sum() * own / counts.clip(min=1) + rest


def estimate(
    scores: Scores,
    predictions: Predictions,
    groups: np.ndarray,
    depth: int,
    shares: Shares,
    passed_over: Sequence[np.ndarray] | None = None,
) -> tuple[dict[str, float], str | None]:
    """Return the scores with a `margin`, at each level that the labels support, and why the deepest is not.

    `top1` and the other plain names are for the last of the `depth` levels that labels reach.
    `passed_over` marks each level's classes that could have been scored, and by chance were not.
    """
    hierarchy = scores.hierarchy
    found = scores.by_level(
        shares and [_class_weights(n[0].numpy(), of) for n, of in zip(scores.counts, shares, strict=True)]
    )
    by_level: dict[str, float] = {}
    own: dict[str, float] = {}
    cause = None
    for level, name in enumerate(hierarchy.levels[:depth]):
        rows = predictions.labels[:, level] != UNKNOWN
        truth, cause = predictions.labels[rows, : level + 1], None
        covered = np.union1d(truth[:, -1], passed_over[level].nonzero()[0]) if passed_over else truth[:, -1]
        if hierarchy.sizes[level] == 1:
            cause = f"there is only one {name}, so every photo is given it"
        elif name not in found and (shares is None or passed_over is not None):
            cause = f"no validation photo has its {name} labelled"
        elif len(np.unique(covered)) == 1:
            cause = f"only one {name} has labels enough to hold some out"
        elif name not in found or _cover(hierarchy, level, covered, shares) < _LEAST_COVER:
            cause = f"most photos are of a {name} that has no label, only one, or all of its labels in one group"
        else:
            error = margin(predictions.paths[rows, level] == truth[:, -1], weights_of(truth, shares), groups[rows])
            own = found[name] | {"margin": error}
            if error > _WIDEST_MARGIN:
                cause = f"{len(truth):,} held-out labels in {len(np.unique(groups[rows])):,} groups are too few"
        own = {"images": len(truth)} if cause else own
        by_level |= {f"{name}/{key}": value for key, value in own.items() if key != "tree_distance"}
    # Each level has its own labels and weights, but a right class has a right parent.
    for coarse, fine in reversed(list(pairwise(key for key in by_level if key.endswith("/top1")))):
        by_level[coarse] = max(by_level[coarse], by_level[fine])
    return own | by_level, cause


def _cover(hierarchy: Hierarchy, level: int, scored: np.ndarray, shares: Shares) -> float:
    """Of the images on branches that reach this level, return the share whose classes were scored."""
    if shares is None:
        return 1.0
    real = shares[level] * hierarchy.real_classes()[level]
    return float(real[np.unique(scored)].sum() / max(real.sum(), 1e-9))
