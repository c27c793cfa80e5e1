"""How like each known class an image is. A head cannot say: its probabilities add up to 1 for any image."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from hiermatch_mm.estimators.neighbours import nearest
from hiermatch_mm.estimators.projection import Projection, whitening
from hiermatch_mm.evaluation.folds import Features, in_batches
from hiermatch_mm.structures import UNKNOWN, LabelTable
from hiermatch_mm.structures.sampling import spread_evenly

_PER_CLASS, _MOST, _FOR_SPREAD = 100, 60_000, 10_000
_PRIOR_IMAGES = 3
_LOOSEST_RATIO = 0.8
_LEAST_ALIKE = 0.4  # the cosine of two images of a class, where no labels show it


class NoveltyDetector(nn.Module):
    """Holds means of classes, and no single image's features unless a class has only one.

    Attributes:
        whitening: `[components, components]`, which damps the directions in which images of one class differ.
        prototypes: Whitened means, scaled so that a typical image of the class scores 1. There is a row for each
            class, and another for each only child that stands in for images of its parent.
        second_rows: `[classes]`: that other row, or else the class's own.
        contrasts: `[n + 1, components]`. One is for each only child, and is positive for images that are like it
            and not just like its parent. The first is zero.
        contrast_rows: `[classes, levels]`: the row of `contrasts` for each finest class's ancestors.
    """

    whitening: Tensor
    prototypes: Tensor
    second_rows: Tensor
    contrasts: Tensor
    contrast_rows: Tensor

    def __init__(self, projection: Projection, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.projection = projection
        for name in ("whitening", "prototypes", "second_rows", "contrasts", "contrast_rows"):
            self.register_buffer(name, tensors[name])

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> "NoveltyDetector":
        return cls(Projection.from_state(state), state)

    def forward(self, features: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the similarity `[n, classes]`, and `[n, levels]` whether each passes for its class's ancestors."""
        units = self.projection(features)
        passes = (units @ self.contrasts.T).gather(1, self.contrast_rows[classes]) >= 0
        similarity = normalize(units @ self.whitening) @ self.prototypes.T
        return torch.maximum(similarity[:, : len(self.second_rows)], similarity[:, self.second_rows]), passes

    @classmethod
    def fit(
        cls,
        features: Features,
        labels: LabelTable,
        classes: np.ndarray,
        projection: Projection,
        rng: np.random.Generator,
    ) -> "NoveltyDetector":
        """`classes` is each image's finest label or pseudo-label, or -1."""
        size = labels.hierarchy.sizes[-1]
        ranks = spread_evenly((classes + 1) * (labels.hierarchy.depth + 1) + labels.depths, rng)[0]
        # Images with no label may be of new classes, which would then seem known. They count only where none has one.
        usable = (labels.depths > 0) | ~np.isin(classes, classes[labels.depths > 0])
        rows = rng.permutation(np.flatnonzero(usable & (classes != UNKNOWN) & (ranks < _PER_CLASS)))
        rows = rows[np.sort(np.argsort(ranks[rows], kind="stable")[: max(_MOST, 4 * size)])]
        labels, members = labels.take(rows), torch.from_numpy(classes[rows])
        units = torch.empty(len(rows), sum(projection.components))
        for some, found in in_batches(features.__getitem__, rows):
            units[some] = projection(found)

        contrasts, contrast_rows = _contrasts(units, labels)
        passes = torch.ones(len(units), dtype=torch.bool)
        for own in contrast_rows[members].T:
            passes[own > 0] &= (units[own > 0] * contrasts[own[own > 0]]).sum(dim=1) >= 0
        apart = ~passes & torch.from_numpy(labels.values[:, -1] == UNKNOWN)
        split, second_rows = members[apart].unique(), torch.arange(size)
        second_rows[split] = size + torch.arange(len(split))
        members, size = torch.where(apart, second_rows[members], members), size + len(split)

        residuals = units[:_FOR_SPREAD] - _means(units, members, size)[members[:_FOR_SPREAD]]
        matrix = whitening(residuals.T @ residuals / len(residuals) + 1e-4 * torch.eye(units.shape[1]), 2.0)
        tensors = {
            "whitening": matrix,
            "prototypes": _prototypes(normalize(units @ matrix), members, size),
            "second_rows": second_rows,
            "contrasts": contrasts,
            "contrast_rows": contrast_rows,
        }
        return cls(projection, tensors)


def _sums(values: Tensor, members: Tensor, size: int) -> Tensor:
    return values.new_zeros(size, *values.shape[1:]).index_add_(0, members, values)


def _means(values: Tensor, members: Tensor, size: int) -> Tensor:
    return _sums(values, members, size) / torch.bincount(members, minlength=size).clamp(min=1)[:, None]


def _prototypes(units: Tensor, members: Tensor, size: int) -> Tensor:
    sums, counts = _sums(units, members, size), torch.bincount(members, minlength=size)
    if not (shared := counts[members] > 1).any():  # then the nearest other class is all there is to go by
        to_other = nearest(units[:1000], units, min(2, len(units)))[0][:, 1:].sum(dim=1)
        return normalize(sums) / to_other.mean().clamp(min=_LEAST_ALIKE)
    own = (units * normalize(sums[members] - units)).sum(dim=1)[shared]  # to the mean of the class's other images
    typical = (_sums(own, members[shared], size) + _PRIOR_IMAGES * own.mean()) / (counts * (counts > 1) + _PRIOR_IMAGES)
    # An image is less like one other image than like a mean of several.
    to_one = ((units * (sums[members] - units)).sum(dim=1) / (counts[members] - 1))[shared].mean()
    typical = torch.where(counts > 1, typical, to_one)
    return normalize(sums) / typical.clamp(min=0.1)[:, None]


def _contrasts(units: Tensor, labels: LabelTable) -> tuple[Tensor, Tensor]:
    """Set each only child's own images against those that are labelled with its parent and no further.

    An image must be about as like the former as the latter. If the two sets differ, or one image cannot show
    whether they do, it must be more like the former.
    """
    hierarchy, given = labels.hierarchy, labels.as_given()
    contrasts, rows = [torch.zeros(1, units.shape[1])], [np.zeros(hierarchy.sizes[0], dtype=np.int64)]
    for level, counts in enumerate(given.per_class()[1:], start=1):
        parents, above = np.array(hierarchy.parents[level]), hierarchy.sizes[level - 1]
        own, rest = np.flatnonzero(given.values[:, level] != UNKNOWN), np.flatnonzero(given.depths == level)
        is_only = (counts > 0) & (np.bincount(parents, counts > 0)[parents] == 1)
        only = np.flatnonzero(is_only & np.isin(parents, given.values[rest, level - 1]))
        ours = _means(units[own], torch.from_numpy(given.values[own, level]), len(parents))[only]
        theirs = _means(units[rest], torch.from_numpy(given.values[rest, level - 1]), above)[parents[only]]
        count = torch.from_numpy(counts[only])
        within = (count * ours.square().sum(dim=1) - 1) / (count - 1).clamp(min=1)  # the mean cosine of two of them
        apart = within / (ours * theirs).sum(dim=1).clamp(min=1e-3) - 1
        ratio = torch.where(count > 1, (_LOOSEST_RATIO + 2 * apart).clamp(_LOOSEST_RATIO, 1), 1)
        rows.append(np.zeros(len(parents), dtype=np.int64))
        rows[-1][only] = sum(map(len, contrasts)) + np.arange(len(only))
        contrasts.append(ours - ratio[:, None] * theirs)
    by_class = [found[ancestors] for found, ancestors in zip(rows, hierarchy.lineages().T, strict=True)]
    return torch.cat(contrasts), torch.from_numpy(np.stack(by_class, axis=1))
