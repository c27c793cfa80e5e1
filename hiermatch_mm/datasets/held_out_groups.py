"""Validation images that share no group with the training images."""

from collections import defaultdict

import numpy as np

from hiermatch_mm.structures import LabelTable, Provenance


def hold_out_groups(
    labels: LabelTable, provenance: Provenance, wanted: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the rows of whole groups, with about `wanted` finest labels of each class.

    Large groups cost training many labels, so they go last, up to twice the number wanted in all. Each class
    keeps half of its labels. Suggested images go only if too few others can.
    """
    sizes, members = labels.per_class()[-1], defaultdict(list)
    short = np.pad(wanted, (0, len(sizes) - len(wanted)))
    spare, total, room = np.maximum(sizes // 2, short), int(wanted.sum()), 2 * int(wanted.sum())
    for row in labels.labelled(-1).tolist():
        members[int(provenance.groups[row])].append(row)
    waiting, chosen = [], list[int]()
    for group in rng.permutation(list(members)).tolist():
        classes, counts = np.unique(labels.values[members[group], -1], return_counts=True)
        is_large = (counts > 2 * short[classes]).any()
        waiting.append((provenance.suggested[members[group]].any(), is_large * counts.sum(), group, classes, counts))
    for is_hard, _, group, classes, counts in sorted(waiting, key=lambda entry: entry[:2]):
        if is_hard and 2 * short.clip(min=0).sum() <= total:
            break
        if (short[classes] > 0).any() and (counts <= spare[classes]).all() and (counts.sum() <= room or not chosen):
            short[classes] -= counts
            spare[classes] -= counts
            room -= counts.sum()
            chosen.append(group)
    return np.flatnonzero(np.isin(provenance.groups, chosen))
