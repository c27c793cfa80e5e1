"""A head for large collections: the nearest class mean, in a space where images of one class differ little.

An image meets every class only once. Its pseudo-label is then kept to its likeliest few, and features are read a
chunk at a time, so memory does not grow with images times classes. Results go into arrays that are made
beforehand: small ones that are kept between large temporaries would fragment the heap.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.features.evidence import likeliest_factor
from hiermatch_mm.features.self_training import even_out
from hiermatch_mm.structures import LabelTable

_CHUNK, _CELLS, _FOR_SPREAD, _JUDGED, _CANDIDATES = 1024, 2**23, 20_000, 1000, 6
_SHRINKAGE, _ROUNDS, _FIRST, _PRIOR = 0.5, 3, 0.2, 0.5
_SHARPNESS = 20.0  # on cosines, where no labels show a better one
Read = Callable[[np.ndarray], Tensor]


class ClassMeans:
    """Self-training, as docs/method.md describes.

    Args:
        inputs: Gives some rows' centred features.
        names: Gives what the class names add to some rows' logits.
        weights: `[images]`: how much each counts.
    """

    def __init__(self, inputs: Read, names: Read | None, labels: LabelTable, weights: Tensor) -> None:
        self._inputs, self._names, self._labels, self._weights = inputs, names, labels, weights
        self._size, self._fine, self._others = labels.hierarchy.sizes[-1], labels.labelled(-1), labels.unlabelled(-1)
        self._classes, self._rng = labels.values[:, -1].copy(), np.random.default_rng(0)
        self._width = inputs(np.zeros(1, dtype=np.int64)).shape[1]

    def fit(self) -> tuple[Tensor, Tensor]:
        """Return the weights `[features, classes]` and the bias."""
        fine, others = self._fine, self._others
        own = torch.from_numpy(self._classes[fine, None])
        sums, sizes = given = self._add_up(fine, own, torch.ones(own.shape))
        whitening = self._whitening(fine, sums, sizes)
        if len(others):
            candidates, first, by_names = self._first_pass(self._class_vectors(sums, sizes, whitening))
            logits, prior = first + by_names, _FIRST * first * float((sizes > 0).float().mean()) ** 2 + by_names
            logits = prior if self._names else logits
            lengths = torch.empty(len(others))
            for number in range(_ROUNDS + 1):
                targets = even_out(logits.softmax(dim=1), given[1], candidates) * self._weights[others, None]
                sums, sizes = map(torch.add, given, self._add_up(others, candidates, targets))
                if number == 0:
                    self._classes[others] = candidates.gather(1, targets.argmax(dim=1, keepdim=True))[:, 0]
                    whitening = self._whitening(np.arange(len(self._classes)), sums, sizes)
                    for at in _spans(others):
                        lengths[at] = (self._inputs(others[at]) @ whitening).square().sum(dim=1)
                if number < _ROUNDS:
                    logits = prior + self._left_out(sums, whitening, candidates, targets, lengths)
        bias = _PRIOR * (sizes + 0.5).log()
        return self._class_vectors(sums, sizes, whitening).T, bias - bias.mean()

    def _first_pass(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the other images' candidates, with their logits from the labels and from the names."""
        decoder, shape = Decoder(self._labels.hierarchy), (len(self._others), min(_CANDIDATES, self._size))
        candidates, first, both = torch.empty(shape, dtype=torch.int64), torch.empty(shape), torch.empty(shape)
        for at in _spans(self._others, _CELLS // self._size):
            rows = self._others[at]
            by_labels = self._inputs(rows) @ vectors.T if len(self._fine) else torch.zeros(len(rows), self._size)
            logits = by_labels * _FIRST + self._names(rows) if self._names else by_labels * _FIRST
            if (labels := torch.from_numpy(self._labels.values[rows]))[:, 0].max() >= 0:
                logits.masked_fill_(~decoder.under(labels), -torch.inf)
            both[at], candidates[at] = logits.topk(shape[1])
            first[at] = by_labels.gather(1, candidates[at])
        return candidates, first, both - _FIRST * first

    def _add_up(self, rows: np.ndarray, classes: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Return each class's sum of inputs and its size, given each row's share in some classes."""
        sums = torch.zeros(self._size, self._width)
        for at in _spans(rows):
            inputs, (some, ranks) = self._inputs(rows[at]), (targets[at] > 1e-3).nonzero().T
            sums.index_add_(0, classes[at][some, ranks], inputs[some].mul_(targets[at][some, ranks, None]))
        return sums, torch.zeros(self._size).index_add_(0, classes.ravel(), targets.ravel())

    def _whitening(self, rows: np.ndarray, sums: Tensor, sizes: Tensor) -> Tensor:
        sample = np.sort(self._rng.permutation(rows)[:_FOR_SPREAD])
        classes = self._classes[sample]
        residuals = self._inputs(sample).sub_(sums[classes] / sizes[classes, None].clamp(min=1e-3))
        spread = (residuals.T @ residuals).double() / max(len(sample), 1)
        spread.diagonal().add_(_SHRINKAGE * float(spread.diagonal().mean()) + 1e-6)
        return torch.linalg.inv(torch.linalg.cholesky(spread)).T.float()

    def _class_vectors(self, sums: Tensor, sizes: Tensor, whitening: Tensor) -> Tensor:
        """They have one length in the whitened space, so the noisy mean of a small class is not favoured."""
        whitened = sums @ whitening
        return self._scale(whitened, sizes, whitening) * normalize(whitened) @ whitening.T

    def _scale(self, whitened: Tensor, sizes: Tensor, whitening: Tensor) -> float:
        """Return the factor on the logits that suits labels which are each left out of their class's mean."""
        judged = np.random.default_rng(0).permutation(self._fine[sizes.numpy()[self._classes[self._fine]] > 1.5])[
            :_JUDGED
        ]
        vectors = self._inputs(judged if len(judged) else np.arange(min(len(self._classes), _JUDGED))) @ whitening
        scale, own = _SHARPNESS / float(vectors.norm(dim=1).mean().clamp(min=1e-6)), self._classes[judged]
        if not len(judged):
            return scale
        logits, is_own = vectors @ normalize(whitened).T, torch.from_numpy(own[:, None] == np.arange(self._size))
        logits[is_own] = (vectors * normalize(whitened[own] - vectors)).sum(dim=1)
        return scale * likeliest_factor(scale * logits, is_own, np.geomspace(0.35, 2.8, 7))

    def _left_out(
        self, sums: Tensor, whitening: Tensor, candidates: Tensor, targets: Tensor, lengths: Tensor
    ) -> Tensor:
        """Return the candidates' logits from means without the image itself. `lengths` are its squared whitened one."""
        whitened, others = sums @ whitening, self._others
        vectors, squares = whitened @ whitening.T, whitened.square().sum(dim=1)[candidates]
        dots = torch.empty(candidates.shape)
        for at in _spans(others):
            dots[at] = _dots(self._inputs(others[at]), vectors, candidates[at])
        own = targets * lengths[:, None]
        norms = (squares - 2 * targets * dots + targets * own).clamp(min=0).sqrt() + 1e-2 * lengths[:, None].sqrt()
        return (dots - own) / (norms + 1e-9) * _SHARPNESS / lengths.sqrt().mean().clamp(min=1e-6)


def _dots(inputs: Tensor, vectors: Tensor, classes: Tensor) -> Tensor:
    return torch.stack([torch.linalg.vecdot(inputs, vectors.index_select(0, column)) for column in classes.T], dim=1)


def _spans(rows: np.ndarray, size: int = _CHUNK) -> Iterator[slice]:
    size = max(min(size, _CHUNK), 1)
    return (slice(start, start + size) for start in range(0, len(rows), size))
