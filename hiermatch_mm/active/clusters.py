"""Groups of photos that are like each other, and like no labelled one."""

import numpy as np
import torch
from sklearn.cluster import AgglomerativeClustering
from torch import Tensor

from hiermatch_mm.active.selection import smoothed
from hiermatch_mm.estimators.neighbours import nearest

_NEAR, _SMALLEST, _LARGEST, _MOST = 8, 4, 24, 12
_NOVEL, _APART = 0.2, 0.6  # cosine distances


def novel_clusters(candidates: Tensor, labelled: Tensor) -> list[np.ndarray]:
    """Return clusters of the candidates' indices, the most novel first, each led by its most typical members."""
    if len(candidates) < _SMALLEST:
        return []
    vectors, near = smoothed(torch.cat([candidates, labelled]), min(_NEAR, len(candidates)))
    to_labelled = nearest(vectors, vectors[len(candidates) :])[0][:, 0] if len(labelled) else torch.zeros(len(vectors))
    novelty = 1 - to_labelled[near[: len(candidates)]].mean(dim=1).numpy()
    novel = np.flatnonzero(novelty > _NOVEL)
    if len(novel) < _SMALLEST:
        return []
    distances = (1 - vectors[novel] @ vectors[novel].T).clamp(min=0).numpy()
    clustering = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=_APART)
    numbers = clustering.fit_predict(distances)
    clusters = [np.flatnonzero(numbers == number) for number in np.flatnonzero(np.bincount(numbers) >= _SMALLEST)]
    clusters.sort(key=lambda members: -novelty[novel[members]].mean())
    typical_first = (members[distances[np.ix_(members, members)].sum(axis=1).argsort()] for members in clusters[:_MOST])
    return [novel[members[:_LARGEST]] for members in typical_first]
