"""Pairs of photos that were probably taken on one occasion. Each function returns rows `[pairs, 2]`, surest first."""

import numpy as np

from hiermatch_mm.images.neighbours import nearest

BURST_SECONDS, _FRAMES_AHEAD = 10, 5
_STUCK_CLOCK = 50  # photos with the same second
_SURE_COPY, _LIKELY_COPY, _CLOSER, _COLOUR_SHIFT = 0.98, 0.8, 3, 32
_COPY_NEIGHBOURS, _SCENE_NEIGHBOURS = 8, 5
_SAMPLE = 2048


def bursts(cameras: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Photos that one camera took within seconds of each other."""
    rows = np.flatnonzero(np.isfinite(times))
    _, moments, counts = np.unique([cameras[rows], times[rows]], axis=1, return_inverse=True, return_counts=True)
    rows = rows[counts[moments.ravel()] <= _STUCK_CLOCK]
    rows = rows[np.lexsort((times[rows], cameras[rows]))]
    # Frames of two classes may alternate, so each is also paired with a few beyond the next.
    pairs = np.concatenate([np.stack([rows[:-ahead], rows[ahead:]], axis=1) for ahead in range(1, _FRAMES_AHEAD + 1)])
    gaps = times[pairs[:, 1]] - times[pairs[:, 0]]
    close = (cameras[pairs[:, 0]] == cameras[pairs[:, 1]]) & (gaps <= BURST_SECONDS)
    return pairs[close][np.argsort(gaps[close], kind="stable")]


def near_copies(thumbnails: np.ndarray) -> np.ndarray:
    """Photos with the same edges and colours, as after resizing, saving again or a slight crop.

    Products on a plain background all have like edges, so an imperfect match must also stand out from the next ones.
    """
    cosines, rows = nearest(thumbnails, _edges, _COPY_NEIGHBOURS)
    stands_out = (cosines >= _LIKELY_COPY) & (_CLOSER * (1 - cosines) <= 1 - cosines[:, -1:]) & (rows[:, -1:] >= 0)
    pairs = _pairs(cosines, rows, (cosines >= _SURE_COPY) | stands_out)
    colours = thumbnails.mean(axis=(2, 3), dtype=np.float32)
    return pairs[np.abs(colours[pairs[:, 0]] - colours[pairs[:, 1]]).max(axis=1) <= _COLOUR_SHIFT]


def same_scenes(thumbnails: np.ndarray) -> np.ndarray:
    """Photos that are among each other's nearest few in their palettes, which place and light mostly decide."""
    sample = _palettes(thumbnails[:: len(thumbnails) // _SAMPLE + 1])
    mean = sample.mean(axis=0)
    variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean))
    whitening = axes / np.sqrt(variances.clip(min=0) + 3 * variances.mean() + 1e-6)  # so that rare colours count
    cosines, rows = nearest(thumbnails, lambda some: (_palettes(some) - mean) @ whitening, _SCENE_NEIGHBOURS)
    mutual = (rows[rows] == np.arange(len(rows))[:, None, None]).any(axis=2)
    return _pairs(cosines, rows, mutual & (cosines > 0))


def _pairs(cosines: np.ndarray, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.stack([wanted.nonzero()[0], rows[wanted]], axis=1)[np.argsort(-cosines[wanted], kind="stable")]


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    grey = thumbnails.sum(axis=1, dtype=np.float32)
    return np.concatenate([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)], axis=1)


def _palettes(thumbnails: np.ndarray) -> np.ndarray:
    """The roots of 512 colours' shares, whose dot product is the Bhattacharyya coefficient."""
    red, green, blue = (thumbnails // 32).reshape(len(thumbnails), 3, -1).astype(np.int64).transpose(1, 0, 2)
    bins = red * 64 + green * 8 + blue + 512 * np.arange(len(red))[:, None]
    counts = np.bincount(bins.ravel(), minlength=512 * len(red)).reshape(-1, 512)
    return np.sqrt(counts / red.shape[1], dtype=np.float32)
