"""Held-out results by class: the tree, and the confusions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hiermatch_mm.evaluation import Predictions
from hiermatch_mm.structures import UNKNOWN, Hierarchy

_SIBLINGS = 100


@dataclass
class Node:
    """A class with its training labels, held-out images and hits, or a run of siblings."""

    name: str
    labels: int
    images: int
    right: int
    children: list["Node"] = field(default_factory=list)


def class_tree(hierarchy: Hierarchy, labels: Sequence[Sequence[int]], held_out: Predictions | None) -> list[Node]:
    below: dict[int, list[Node]] = {}
    for level in reversed(range(hierarchy.depth)):
        size, siblings = hierarchy.sizes[level], defaultdict(list)
        truth, found = (held_out.labels[:, level], held_out.paths[:, level]) if held_out else np.empty((2, 0), int)
        images, right = (np.bincount(truth[rows], minlength=size).tolist() for rows in (truth >= 0, truth == found))
        for at, (name, parent) in enumerate(zip(hierarchy.names[level], hierarchy.parents[level], strict=True)):
            siblings[parent].append(Node(name, labels[level][at], images[at], right[at], below.get(at, [])))
        below = {parent: _in_runs(sorted(nodes, key=_worst_first)) for parent, nodes in siblings.items()}
    return below[-1]


def _worst_first(node: Node) -> float:
    return node.right / node.images if node.images else 2


def _in_runs(nodes: list[Node]) -> list[Node]:
    """Fold a long list of siblings into runs, so that opening a class never shows thousands."""
    if len(nodes) <= _SIBLINGS:
        return nodes
    runs = (nodes[start : start + _SIBLINGS] for start in range(0, len(nodes), _SIBLINGS))
    totals = ("labels", "images", "right")
    return _in_runs(
        [
            Node(
                f"{run[0].name} … {run[-1].name}",
                **{key: sum(getattr(node, key) for node in run) for key in totals},
                children=run,
            )
            for run in runs
        ]
    )


@dataclass(frozen=True)
class Weak:
    """A class, its held-out images and hits, and its commonest mistakes."""

    name: str
    images: int
    right: int
    taken_for: str


def weakest_classes(hierarchy: Hierarchy, held_out: Predictions, count: int) -> list[Weak]:
    """Return the deepest scored classes that have mistakes. One miss of one is less sure a weakness than 8 of 10."""
    level = max(int((held_out.labels != UNKNOWN).any(axis=0).sum()) - 1, 0)
    known, size, paths = held_out.labels[:, level] != UNKNOWN, hierarchy.sizes[level], hierarchy.paths[level]
    truth, found = held_out.labels[known, level], held_out.paths[known, level]
    images, right = np.bincount(truth, minlength=size), np.bincount(truth[truth == found], minlength=size)
    wrong, uses = np.flatnonzero(right < images), Counter(hierarchy.names[level])

    def name(at: int) -> str:
        """An epithet, or a name that repeats, says little without its parent."""
        own = paths[at][-1]
        return " > ".join(paths[at][-2:]) if uses[own] > 1 or (own.islower() and own.isalpha()) else own

    def taken_for(at: int) -> str:
        counts = np.bincount(found[(truth == at) & (found != at)])
        tied = [name(other) for other in np.flatnonzero(counts == counts.max()).tolist()]
        return " or ".join(tied) if len(tied) <= 3 else f"{len(tied)} classes, each as often"

    return [
        Weak(name(at), int(images[at]), int(right[at]), taken_for(at))
        for at in wrong[np.argsort((right[wrong] + 2) / (images[wrong] + 2), kind="stable")[:count]]
    ]


@dataclass(frozen=True)
class Confusions:
    """The finest-level mistakes on images under one parent. `pairs` are (label, predicted, count)."""

    parent: str
    images: int
    among_siblings: int
    elsewhere: int
    pairs: list[tuple[str, str, int]]


def confusions(hierarchy: Hierarchy, held_out: Predictions, groups: int = 10, pairs: int = 3) -> list[Confusions]:
    """Return the parents with the most mistakes, each with its commonest ones."""
    known = held_out.labels[:, -1] != UNKNOWN
    paths, parents = hierarchy.paths[-1], hierarchy.parents[-1]
    by_parent: dict[int, Counter[tuple[int, int]]] = defaultdict(Counter)
    for truth, found in zip(held_out.labels[known, -1].tolist(), held_out.paths[known, -1].tolist(), strict=True):
        by_parent[parents[truth]][truth, found] += 1

    results = []
    for parent, counts in by_parent.items():
        wrong = Counter({pair: count for pair, count in counts.items() if pair[0] != pair[1]})
        near = sum(count for (_, found), count in wrong.items() if parents[found] == parent)
        listed = [
            (paths[truth][-1], " > ".join(paths[found][-1 if parents[found] == parent else -2 :]), count)
            for (truth, found), count in wrong.most_common(pairs if hierarchy.depth > 1 else groups * 2)
        ]
        name = " > ".join(hierarchy.paths[-2][parent]) if hierarchy.depth > 1 else "All classes"
        if wrong:
            results.append(Confusions(name, counts.total(), near, wrong.total() - near, listed))
    return sorted(results, key=lambda group: (-group.among_siblings - group.elsewhere, group.parent))[:groups]
