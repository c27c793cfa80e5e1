"""A prior for the classes that have no label yet, where their names say nothing.

A photo that is unlike every labelled one, but most like the woodpeckers, is probably a woodpecker that has no label.
"""

import numpy as np

_STRANGER, _SHARPNESS = 0.35, 10.0
_BIAS, _PER_SIMILARITY, _PER_SHARE = 9.0, -11.0, 0.7


def with_unseen(probs: np.ndarray, similarity: np.ndarray, unseen: np.ndarray, lineages: np.ndarray) -> np.ndarray:
    """Give the unseen classes the chance that a photo is of one, and share that out by their relatives.

    Args:
        probs: `[classes]`, from the head.
        similarity: `[classes]`, to the nearest photo of each, where the photo's own neighbours have 1. Or -inf.
        unseen: `[classes]`: whether it has no label, and the photo could be of it.
        lineages: `[classes, levels]`.
    """
    if not unseen.any() or probs[~unseen].sum() == 0:
        return probs
    scores = np.zeros(len(probs))
    for ancestors in lineages.T[:-1]:
        nearest = np.full(ancestors.max() + 1, -np.inf)
        np.maximum.at(nearest, ancestors, similarity)
        scores += np.nan_to_num(nearest[ancestors], neginf=_STRANGER) / (lineages.shape[1] - 1)
    new, known = np.exp(_SHARPNESS * (scores - scores[unseen].max()).clip(max=0)) * unseen, probs * ~unseen
    logit = _BIAS + _PER_SIMILARITY * np.clip(similarity.max(), 0, 2) + _PER_SHARE * np.log(unseen.mean())
    chance = 1 / (1 + np.exp(-logit))
    return chance * new / new.sum() + (1 - chance) * known / known.sum()
