"""Finds classes by any part of a name."""

import heapq
import unicodedata
from functools import cache

import numpy as np

from hiermatch_mm.labels.names.spelling import fold
from hiermatch_mm.web.tree import ClassTree

RESULTS = 8


def search(tree: ClassTree, text: str, chances: np.ndarray | None) -> list[int]:
    """Return the best nodes: whole names, then starts of words, then other parts, then matches with an ancestor.

    `chances` orders those of one kind. A common name counts as the class's own.
    """
    words, found = _plain(text.replace(" > ", " ")).split(), []
    for node in np.flatnonzero(tree.shape().live)[1:].tolist():
        path = tree.paths[node]
        own = _plain(f"{path[-1]} {tree.descriptions[node].common_name}" if node in tree.descriptions else path[-1])
        if words and not any(word in own for word in words):
            continue
        if own == _plain(text):
            kind = 0
        elif all(word in own for word in words):
            kind = 1 if all(f" {word}" in f" {own}" for word in words) else 2
        elif all(word in " ".join([*map(_plain, path), own]) for word in words):
            kind = 3
        else:
            continue
        if not tree.is_placeholder(node):
            found.append(
                (kind, -chances[node] if chances is not None and node < len(chances) else 0, len(path), own, node)
            )
    return [node for *_, node in heapq.nsmallest(RESULTS, found)]


@cache
def _plain(name: str) -> str:
    return "".join(
        mark for mark in unicodedata.normalize("NFKD", fold(name)) if not unicodedata.combining(mark)
    ).strip()
