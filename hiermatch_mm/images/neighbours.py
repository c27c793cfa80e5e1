"""Each image's nearest others, by the cosine of some description of it."""

from collections.abc import Callable
from typing import Any

import numpy as np

Describe = Callable[[np.ndarray], np.ndarray]
_EXACT, _SAMPLE, _CHUNK = 4096, 2048, 256
_AXES, _CANDIDATES = 32, 12


def nearest(images: np.ndarray, describe: Describe, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each one's `count` greatest cosines to the others, and those rows. Both are padded with -1.

    Above a few thousand images the search may pass over a neighbour, and the cosines are good to 0.01.
    """
    each = np.arange(len(images))
    if len(images) <= _EXACT:
        vectors = _unit(describe(images))
        cosines, rows = vectors @ vectors.T, np.broadcast_to(each, (len(each), len(each)))
    else:
        cosines, rows = _candidates(images, describe, max(count + 1, _CANDIDATES))
    cosines[(rows == each[:, None]) | (rows < 0)] = -2
    best, found = np.full((len(each), count), -1, np.float32), np.full((len(each), count), -1)
    for rank in range(min(count, len(each))):
        column = cosines.argmax(axis=1)
        there = cosines[each, column] > -2
        best[there, rank], found[there, rank] = cosines[each, column][there], rows[each, column][there]
        cosines[each, column] = -2
    return best, found


def _candidates(images: np.ndarray, describe: Describe, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Search by the descriptions' main components, and compare what is found by all of them, kept in a byte each."""
    sample = _unit(describe(images[:: len(images) // _SAMPLE + 1]))
    axes = np.linalg.eigh(sample.T @ sample)[1][:, -_AXES:]
    spans = [slice(start, start + _CHUNK) for start in range(0, len(images), _CHUNK)]
    codes, points = np.empty((len(images), len(axes)), np.int8), np.empty((len(images), axes.shape[1]), np.float32)
    for span in spans:
        vectors = describe(images[span])
        codes[span] = np.rint(vectors * (127 / (np.abs(vectors).max(axis=1, keepdims=True) + 1e-6)))
        points[span] = vectors @ axes
    rows = _search(points, count)
    cosines = [np.einsum("nd,nkd->nk", _unit(codes[span]), _unit(codes[rows[span]])) for span in spans]
    return np.concatenate(cosines), rows


def _search(points: np.ndarray, count: int) -> np.ndarray:
    """Return rows `[n, count]` from an HNSW graph, padded with -1."""
    # Not FAISS: its wheels bring a second OpenMP runtime, which crashes beside PyTorch's on macOS and Windows.
    from usearch.index import Index

    rows, asked = np.full((len(points), count), -1), np.flatnonzero(points.any(axis=1))  # a blank is like nothing
    # A crowd of all but equal frames would close the graph on itself, so only its first few go in.
    cells = (points[asked] > 0) @ 2 ** np.arange(points.shape[1])
    order = np.argsort(cells, kind="stable")
    kept = np.sort(asked[order][np.arange(len(order)) - np.searchsorted(cells[order], cells[order]) < count])
    if len(asked) > 1:
        index = Index(
            ndim=points.shape[1], metric="cos", dtype="i8", connectivity=12, expansion_add=24, expansion_search=16
        )
        index.add(kept, points[kept], threads=1)  # with more, the graph would differ from run to run
        found: Any = index.search(points[asked], count)
        rows[asked] = np.where(np.arange(count) < found.counts[:, None], found.keys.astype(np.int64), -1)
    return rows


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    vectors /= np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None] + 1e-6
    return vectors
