"""Groups of photos that are like each other, and like no labelled one."""

import numpy as np
import torch

from hiermatch_mm.web.advice import Advice, smoothed

_POOL, _NEAR, _SMALLEST, _LARGEST, _MOST = 2000, 8, 4, 24, 12
_STRANGE, _ALIKE = 0.2, 0.85


def strange_clusters(advice: Advice, candidates: np.ndarray, labelled: np.ndarray) -> list[list[int]]:
    """Return clusters of the candidates, the strangest first. Both arguments are masks."""
    rng = np.random.default_rng(0)
    pool, known = (rng.permutation(np.flatnonzero(mask & advice.ready))[:_POOL] for mask in (candidates, labelled))
    if len(pool) < _SMALLEST:
        return []
    vectors, near = smoothed(advice.vectors(np.concatenate([pool, known])), min(_NEAR, len(pool)))
    to_known = (vectors @ vectors[len(pool) :].T).amax(dim=1) if len(known) else torch.zeros(len(pool))
    strangeness, vectors = 1 - to_known[near[: len(pool)]].mean(dim=1), vectors[: len(pool)]
    clusters: list[list[int]] = []
    is_free = strangeness > _STRANGE / 2
    for seed in strangeness.argsort(descending=True, stable=True)[: int((strangeness > _STRANGE).sum())].tolist():
        if is_free[seed] and len(clusters) < _MOST:
            likeness = (vectors @ vectors[seed]) * is_free
            members = likeness.argsort(descending=True)[: int((likeness > _ALIKE).sum())]
            is_free[members] = False
            clusters += [pool[members[:_LARGEST].numpy()].tolist()] * (len(members) >= _SMALLEST)
    return clusters
