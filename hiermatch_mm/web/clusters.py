"""Groups of photos that are like each other, and like no labelled one."""

import numpy as np
import torch

from hiermatch_mm.web.advice import Advice

_POOL, _CORE, _LARGEST, _MOST = 3000, 4, 24, 12
_GAP = 0.15


def strange_clusters(advice: Advice, candidates: np.ndarray, labelled: np.ndarray) -> list[list[int]]:
    """Return clusters of the candidates, the plainest first. Both arguments are masks."""
    rng = np.random.default_rng(0)
    pool, known = (rng.permutation(np.flatnonzero(mask & advice.ready))[:_POOL] for mask in (candidates, labelled))
    if len(pool) < _CORE:
        return []
    vectors = advice.vectors(pool)
    cosines, near = (vectors @ vectors.T).topk(min(_LARGEST, len(pool)))
    # A mean of a few photos keeps what their class has, and loses their own poses and backgrounds.
    centres = torch.nn.functional.normalize(vectors[near[:, :_CORE]].sum(dim=1))
    to_known = (vectors @ advice.vectors(known).T).amax(dim=1) if len(known) else torch.zeros(len(pool))
    gaps = cosines[:, 1:_CORE].mean(dim=1) - to_known[near[:, :_CORE]].mean(dim=1)
    clusters: list[list[int]] = []
    taken = torch.zeros(len(pool), dtype=torch.bool)
    for seed in gaps.argsort(descending=True)[: int((gaps > _GAP).sum())].tolist():
        if len(clusters) < _MOST and not taken[near[seed, :_CORE]].any():
            members = near[seed][~taken[near[seed]]]
            likeness = vectors[members] @ centres[seed]
            members = members[(likeness > to_known[members] + _GAP) & (likeness > 0.8 * likeness[0])]
            if len(members) >= _CORE:
                taken[members] = True
                clusters.append(pool[members.numpy()].tolist())
    return clusters
