"""A mixture of classes with one shared covariance, fitted by expectation-maximisation (EM).

An image without a finest label meets every class once, and keeps its likeliest few as candidates. So a round of EM
takes time in proportion to the images, however many classes there are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.folds import in_batches
from hiermatch_mm.structures import LabelTable
from hiermatch_mm.structures.sampling import spread_evenly

Read = Callable[[np.ndarray], Tensor]
_CANDIDATES, _EXAMPLES = 24, 8
_ROUNDS_PER_COVARIANCE = 4
_NOISE = 0.7  # the part of an image's squared length that is not its class's mean
_EVENNESS = 0.5  # how many typical classes' worth of images is added to each class's count
_DOMINANCE = 4
_CELLS = 2**22  # numbers in a temporary table
_NEVER = -1e4  # a logit


class Discriminants(NamedTuple):
    """A point's log-likelihoods are `point @ weight + bias`, up to a constant. `shares` are the classes' priors."""

    weight: Tensor
    bias: Tensor
    shares: Tensor


@dataclass(frozen=True)
class _Space:
    """A point x is whitened as z = (x - centre) @ matrix, and a typical z has length 1.

    Attributes:
        squares: `[points]`: |z|^2 of the images without a finest label.
        labelled_squares: `[classes]`: the sum of |z|^2 over each class's finest labels.
    """

    centre: Tensor
    matrix: Tensor
    squares: Tensor
    labelled_squares: Tensor


@dataclass(frozen=True)
class _Means:
    """Each class's sum s of whitened images.

    Attributes:
        vectors: `[classes, d]`, so that z . s = (x - centre) . vector.
        squares: `[classes]`: |s|^2, less what the images' own noise adds to it. With that left in, a class of a few
            images would lose every close call to a larger one.
    """

    space: _Space
    vectors: Tensor
    squares: Tensor


class Mixture:
    """Reads the images once, and can then be fitted for any weight of the unlabelled ones.

    Args:
        points: Gives some images' projected features.
        names: Gives what the class names add to their logits.
        prior: As `prior_counts` gives it.
        weights: `[images]`: how much each counts in the means and the covariance.
        stands_for: `[images]`: how many images each one represents in the shares. Those with 0 are not read.
        is_outlier: `[images]`: whether it is too far from the labelled images to be of any of their classes.
    """

    def __init__(
        self,
        points: Read,
        names: Read | None,
        labels: LabelTable,
        prior: Tensor,
        weights: np.ndarray,
        stands_for: np.ndarray,
        is_outlier: np.ndarray,
        penalty: float,
        concentration: float,
        rng: np.random.Generator,
    ) -> None:
        self._penalty, self._concentration, self._prior = penalty, concentration, prior
        self._read_labelled(points, labels, rng)
        rows = np.intersect1d(labels.unlabelled(-1), np.flatnonzero(stands_for))
        if self._sizes.all():  # an outlier then belongs to no class
            rows = rows[~is_outlier[rows]]
        rows = rows[np.argsort(labels.depths[rows] == 0, kind="stable")]
        self._coarse = int((labels.depths[rows] > 0).sum())
        self._weights, self._stands_for = (torch.from_numpy(values[rows]).float() for values in (weights, stands_for))
        self._points = torch.empty(len(rows), len(self._scatter))
        self._unlabelled_scatter = torch.zeros_like(self._scatter)
        for some, found in in_batches(points, rows):
            self._points[some], is_coarse = found, torch.from_numpy(some < self._coarse)
            self._scatter.addmm_(found[is_coarse].T, found[is_coarse])
            self._unlabelled_scatter.addmm_(found[~is_coarse].T * self._weights[some][~is_coarse], found[~is_coarse])
        self._choose_candidates(names, labels, rows, torch.from_numpy(is_outlier[rows]))

    def fit(self, unlabelled_weight: float, rounds: int) -> Discriminants:
        weights = torch.cat([self._weights[: self._coarse], unlabelled_weight * self._weights[self._coarse :]])
        scatter = self._scatter + unlabelled_weight * self._unlabelled_scatter
        responsibilities, space = self._first, None
        for rounds_left in reversed(range(rounds + 1 if len(weights) else 1)):
            members = responsibilities * weights[:, None]
            sizes, sums = self._sizes + self._by_class(members), self._sums + self._sum_by_class(members)
            if space is None or rounds_left % _ROUNDS_PER_COVARIANCE == 0:
                within = (scatter - sums.T @ _mean(sums, sizes)) / sizes.sum().clamp(min=1e-6)
                space = self._whiten(sizes, sums, within)
            means = _means_in(space, sizes, sums, self._by_class(members.square() * space.squares[:, None]))
            shares = self._shares(responsibilities)
            if rounds_left:
                # The likelihoods are too sharp for a dominant class's share to keep its images out of the others.
                log_prior = shares.log() - _DOMINANCE * (1 - shares).clamp(min=0.01).log()
                logits = self._left_out(means, members) + self._by_names + log_prior[self._candidates]
                responsibilities = logits.softmax(dim=1)
        return Discriminants(*self._linear(means), shares)

    def _shares(self, responsibilities: Tensor) -> Tensor:
        """They are drawn towards even ones, or chance differences would grow from round to round."""
        counts = self._prior + self._sizes + self._by_class(responsibilities * self._stands_for[:, None])
        typical = (normalize(self._prior, p=1, dim=0) @ counts.log()).exp()
        return normalize(counts + _EVENNESS * typical * self._prior, p=1, dim=0)

    def _left_out(self, means: _Means, members: Tensor) -> Tensor:
        """Return each image's log-likelihoods under means without it, or it would only confirm its own pseudo-label."""
        own = members * means.space.squares[:, None]
        dots = self._dots(means.vectors) - (means.vectors @ means.space.centre)[self._candidates]
        squares = means.squares[self._candidates] - members * (2 * dots - (1 + _NOISE) * own)
        return self._concentration * (dots - own) / _length(squares)

    def _linear(self, means: _Means) -> tuple[Tensor, Tensor]:
        weight = self._concentration * means.vectors.T / _length(means.squares)
        return weight, -means.space.centre @ weight

    def _read_labelled(self, points: Read, labels: LabelTable, rng: np.random.Generator) -> None:
        """Add up the images with a finest label, and keep a few of each class as examples."""
        width, fine = points(np.zeros(1, dtype=np.int64)).shape[1], labels.labelled(-1)
        classes, self._sizes = torch.from_numpy(labels.values[fine, -1]), torch.tensor(labels.per_class()[-1]).float()
        self._sums, self._scatter = torch.zeros(len(self._sizes), width), torch.zeros(width, width)
        is_example = torch.from_numpy(spread_evenly(classes.numpy(), rng)[0] < _EXAMPLES)
        self._examples, self._example_classes = torch.empty(int(is_example.sum()), width), classes[is_example]
        places = is_example.cumsum(dim=0) - 1
        for some, found in in_batches(points, fine):
            self._sums.index_add_(0, classes[some], found)
            self._scatter.addmm_(found.T, found)
            self._examples[places[some][is_example[some]]] = found[is_example[some]]

    def _choose_candidates(self, names: Read | None, labels: LabelTable, rows: np.ndarray, is_outlier: Tensor) -> None:
        """Make the first responsibilities. The names and the prior say how likely a class without a label is, and the
        labelled classes divide the rest by their means as well."""
        decoder, is_seen = Decoder(labels.hierarchy), self._sizes > 0
        total = (self._scatter + self._unlabelled_scatter) / (self._sizes.sum() + self._weights.sum())
        weight, bias = self._linear(_means_in(self._whiten(self._sizes, self._sums, total), self._sizes, self._sums, 0))
        weight, bias = weight[:, is_seen], bias[is_seen]
        shape = len(rows), min(_CANDIDATES, len(is_seen))
        self._candidates = torch.empty(shape, dtype=torch.int64)
        self._by_names, self._first = torch.empty(shape), torch.empty(shape)
        for span in _spans(len(rows), len(is_seen)):
            by_names = names(rows[span]) if names else torch.zeros(len(rows[span]), len(is_seen))
            if span.start < self._coarse:
                by_names.masked_fill_(~decoder.under(torch.from_numpy(labels.values[rows[span]])), _NEVER)
            by_names[is_outlier[span]] += _NEVER * is_seen
            logits, by_means = by_names + self._prior.log(), torch.addmm(bias, self._points[span], weight)
            if is_seen.all():
                logits += by_means
            else:
                seen = logits[:, is_seen]
                logits[:, is_seen] = (seen + by_means).log_softmax(dim=1) + seen.logsumexp(dim=1, keepdim=True)
            best, self._candidates[span] = logits.topk(shape[1])
            self._first[span], self._by_names[span] = best.softmax(dim=1), by_names.gather(1, self._candidates[span])
        self._order = self._candidates.ravel().argsort(stable=True)
        self._starts = torch.searchsorted(self._candidates.ravel()[self._order], torch.arange(len(is_seen)))

    def _whiten(self, sizes: Tensor, sums: Tensor, covariance: Tensor) -> _Space:
        # The mean of the images could lie inside one large class, and leave it no direction.
        centre = normalize(sizes / (sizes + 1), p=1, dim=0) @ _mean(sums, sizes)
        identity = torch.eye(len(covariance))
        # Points have length 1, so the floor matters only if each class's images are all but the same.
        ridge = self._penalty * covariance.diagonal().mean() + 1e-3 / len(covariance)
        factor = torch.linalg.cholesky(covariance + ridge * identity, upper=True)
        matrix = torch.linalg.solve_triangular(factor, identity, upper=True)

        def squares(points: Tensor) -> Tensor:
            found = torch.empty(len(points))
            for span in _spans(*points.shape):
                found[span] = torch.addmm(-centre @ matrix, points[span], matrix).square_().sum(dim=1)
            return found

        examples, others = squares(self._examples), squares(self._points)
        typical = ((examples.sum() + self._weights @ others) / (len(examples) + self._weights.sum())).clamp(min=1e-3)
        by_class = torch.zeros_like(sizes).index_add_(0, self._example_classes, examples)
        by_class *= (self._sizes / _EXAMPLES).clamp(min=1)
        return _Space(centre, matrix / typical.sqrt(), others / typical, by_class / typical)

    def _by_class(self, values: Tensor) -> Tensor:
        """Add up values `[points, candidates]` for each class."""
        return torch.zeros_like(self._sizes).index_add_(0, self._candidates.ravel(), values.ravel())

    def _sum_by_class(self, members: Tensor) -> Tensor:
        """Add up the points for each class, with the weights `[points, candidates]`."""
        points, weights = self._order // members.shape[1], members.ravel()[self._order]
        return embedding_bag(points, self._points, self._starts, mode="sum", per_sample_weights=weights)

    def _dots(self, vectors: Tensor) -> Tensor:
        """Return each point's dot products with its candidates' vectors."""
        dots = torch.empty(self._candidates.shape)
        for span in _spans(len(dots), dots.shape[1] * vectors.shape[1]):
            points, candidates = self._points[span], self._candidates[span]
            if len(vectors) < 20 * dots.shape[1]:  # one matrix product is then quicker
                dots[span] = (points @ vectors.T).gather(1, candidates)
            else:
                dots[span] = (vectors[candidates] @ points[:, :, None])[..., 0]
        return dots


def _means_in(space: _Space, sizes: Tensor, sums: Tensor, squares_of_others: Tensor | float) -> _Means:
    whitened = (sums - sizes[:, None] * space.centre) @ space.matrix
    noise = _NOISE * (space.labelled_squares + squares_of_others)
    return _Means(space, whitened @ space.matrix.T, whitened.square().sum(dim=1) - noise)


def _mean(sums: Tensor, sizes: Tensor) -> Tensor:
    return sums / sizes.clamp(min=1e-6)[:, None]


def _length(squares: Tensor) -> Tensor:
    """The floor gives a class with next to no images next to no direction."""
    return (squares.clamp(min=0) + 0.01).sqrt()


def _spans(length: int, width: int) -> list[slice]:
    step = _CELLS // width + 1
    return [slice(start, start + step) for start in range(0, length, step)]
