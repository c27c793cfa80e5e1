"""Finds class names that are probably another one, mistyped."""

from collections import defaultdict

from hiermatch_mm.labels.names.spelling import fold
from hiermatch_mm.structures import LabelTable

_SHORTEST, _RARER = 5, 2


def likely_typos(labels: LabelTable) -> list[str]:
    """Name each class that is one letter from a sibling with far more labels. Numbers and single letters are meant."""
    hierarchy, notices = labels.hierarchy, []
    levels = zip(
        hierarchy.levels, hierarchy.names, hierarchy.parents, labels.per_class(), hierarchy.real_classes(), strict=True
    )
    for level, names, parents, counts, real in levels:
        sizes, near = counts.tolist(), defaultdict(set)
        for at in (real & (counts > 0)).nonzero()[0].tolist():
            for variant in _less_one_letter(fold(names[at])):
                near[parents[at], variant].add(at)
        twins: dict[int, int] = {}
        for group in (group for group in near.values() if len(group) > 1):
            common = max(group, key=lambda at: (sizes[at], at))
            twins |= {at: common for at in group if _RARER * sizes[at] <= sizes[common]}
        notices += [
            f"The {level} '{names[at]}' ({sizes[at]:,}) may be a typo for '{names[twin]}' ({sizes[twin]:,})."
            for at, twin in sorted(twins.items())
        ]
    return notices


def _less_one_letter(name: str) -> set[str]:
    """Two names share one of these if a letter was added, dropped, changed or swapped with the next."""
    if len(name) < _SHORTEST:
        return set()
    padded = f" {name} "
    droppable = (at for at, mark in enumerate(name) if not mark.isdigit() and padded[at : at + 3 : 2] != "  ")
    return {name, *(name[:at] + name[at + 1 :] for at in droppable)}
