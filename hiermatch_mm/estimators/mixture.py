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
from torch.nn.functional import embedding, embedding_bag, normalize

from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.folds import in_batches
from hiermatch_mm.structures import LabelTable
from hiermatch_mm.structures.sampling import spread_evenly

Read = Callable[[np.ndarray], Tensor]
_CANDIDATES, _EXAMPLES = 24, 8
# If two classes' images are mixed up, the direction between them passes for variance within a class. Whitening would
# then hide the mistake, so the rounds of EM whiten this many times more gently than the final classifier.
_EM_PENALTY = 5
_NOISE = 0.7  # the part of an image's squared length that is not its class's mean
_EVENNESS = 0.5  # how many typical classes' worth of images is added to each class's count
_DOMINANCE = 4
_SETTLED = 0.02  # EM stops once a round changes an image's responsibilities by less than this in all, on average
_CELLS = 2**22  # numbers in a temporary table
_IN_CACHE = 16  # points whose candidates' vectors fit in a processor's cache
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
        points: `[points, d]`: z of the images without a finest label, and `squares` their |z|^2.
        labelled_sums: `[classes, d]`: the sum of z over each class's finest labels, and `labelled_squares` of |z|^2.
    """

    centre: Tensor
    matrix: Tensor
    points: Tensor
    squares: Tensor
    labelled_sums: Tensor
    labelled_squares: Tensor


class _Means(NamedTuple):
    """Each class's sum s of whitened images.

    Attributes:
        squares: `[classes]`: |s|^2, less what the images' own noise adds to it. With that left in, a class of a few
            images would lose every close call to a larger one.
    """

    sums: Tensor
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

        def whiten_within_classes(members: Tensor, penalty: float) -> _Space:
            sizes, sums = self._sizes + self._by_class(members), self._sums + self._sum(self._points, members)
            within = (scatter - sums.T @ _mean(sums, sizes)) / sizes.sum().clamp(min=1e-6)
            return self._whiten(sizes, sums, within, penalty)

        responsibilities = self._first
        if rounds and len(weights):
            space = whiten_within_classes(responsibilities * weights[:, None], _EM_PENALTY * self._penalty)
            for _ in range(rounds):
                before, responsibilities = responsibilities, self._expect(space, responsibilities, weights)
                if (responsibilities - before).abs().sum(dim=1).mean() < _SETTLED:
                    break
            del space
        members = responsibilities * weights[:, None]
        space = whiten_within_classes(members, self._penalty)
        return Discriminants(*self._linear(space, self._means(space, members)), self._shares(responsibilities))

    def _expect(self, space: _Space, responsibilities: Tensor, weights: Tensor) -> Tensor:
        """Run one round of EM, and return the new responsibilities."""
        members, shares = responsibilities * weights[:, None], self._shares(responsibilities)
        log_likelihoods = self._left_out(space, self._means(space, members), members)
        # The likelihoods are too sharp for a dominant class's share to keep its images out of the others.
        log_prior = shares.log() - _DOMINANCE * (1 - shares).clamp(min=0.01).log()
        return (log_likelihoods + self._by_names + log_prior[self._candidates]).softmax(dim=1)

    def _means(self, space: _Space, members: Tensor) -> _Means:
        sums = space.labelled_sums + self._sum(space.points, members)
        noise = space.labelled_squares + self._by_class(members.square() * space.squares[:, None])
        return _Means(sums, _squares(sums) - _NOISE * noise)

    def _shares(self, responsibilities: Tensor) -> Tensor:
        """They are drawn towards even ones, or chance differences would grow from round to round."""
        counts = self._prior + self._sizes + self._by_class(responsibilities * self._stands_for[:, None])
        typical = (normalize(self._prior, p=1, dim=0) @ counts.log()).exp()
        return normalize(counts + _EVENNESS * typical * self._prior, p=1, dim=0)

    def _left_out(self, space: _Space, means: _Means, members: Tensor) -> Tensor:
        """Return each image's log-likelihoods under means without it, or it would only confirm its own pseudo-label."""
        own, dots = members * space.squares[:, None], _dots(space.points, means.sums, self._candidates)
        squares = means.squares[self._candidates] - members * (2 * dots - (1 + _NOISE) * own)
        return self._concentration * (dots - own) / _length(squares)

    def _linear(self, space: _Space, means: _Means) -> tuple[Tensor, Tensor]:
        weight = space.matrix @ means.sums.T * (self._concentration / _length(means.squares))
        return weight, -space.centre @ weight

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
        space = self._whiten(self._sizes, self._sums, total, self._penalty)
        squares = _squares(space.labelled_sums) - _NOISE * space.labelled_squares
        weight, bias = self._linear(space, _Means(space.labelled_sums, squares))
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

    def _whiten(self, sizes: Tensor, sums: Tensor, covariance: Tensor, penalty: float) -> _Space:
        # The mean of the images could lie inside one large class, and leave it no direction.
        centre = normalize(sizes / (sizes + 1), p=1, dim=0) @ _mean(sums, sizes)
        identity = torch.eye(len(covariance))
        # Points have length 1, so the floor matters only if each class's images are all but the same.
        ridge = penalty * covariance.diagonal().mean() + 1e-3 / len(covariance)
        factor = torch.linalg.cholesky(covariance + ridge * identity, upper=True)
        matrix = torch.linalg.solve_triangular(factor, identity, upper=True)
        points, examples = (torch.addmm(-centre @ matrix, some, matrix) for some in (self._points, self._examples))
        squares, of_examples = _squares(points), _squares(examples)
        typical = (of_examples.sum() + self._weights @ squares) / (len(examples) + self._weights.sum())
        scale = typical.clamp(min=1e-3).rsqrt()
        by_class = torch.zeros_like(sizes).index_add_(0, self._example_classes, of_examples)
        by_class *= (self._sizes / _EXAMPLES).clamp(min=1)
        matrix, is_seen, labelled_sums = matrix * scale, self._sizes > 0, torch.zeros_like(sums)
        labelled_sums[is_seen] = (self._sums[is_seen] - self._sizes[is_seen, None] * centre) @ matrix
        return _Space(centre, matrix, points.mul_(scale), squares * scale**2, labelled_sums, by_class * scale**2)

    def _by_class(self, values: Tensor) -> Tensor:
        """Add up values `[points, candidates]` for each class."""
        return torch.zeros_like(self._sizes).index_add_(0, self._candidates.ravel(), values.ravel())

    def _sum(self, points: Tensor, members: Tensor) -> Tensor:
        """Add up the points for each class, with the weights `[points, candidates]`."""
        indices, weights = self._order // members.shape[1], members.ravel()[self._order]
        return embedding_bag(indices, points, self._starts, mode="sum", per_sample_weights=weights)


def _dots(points: Tensor, vectors: Tensor, candidates: Tensor) -> Tensor:
    """Return each point's dot products with its candidates' vectors."""
    if len(vectors) < 10 * candidates.shape[1]:  # one matrix product is then quicker
        return (points @ vectors.T).gather(1, candidates)
    # Small results that were kept between the large temporaries would stop the allocator from using their room again.
    dots = torch.empty(candidates.shape)
    for out, some, theirs in zip(*(part.split(_IN_CACHE) for part in (dots, points, candidates)), strict=True):
        out.copy_((some[:, None] @ embedding(theirs, vectors).mT)[:, 0])
    return dots


def _squares(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=1).square()


def _mean(sums: Tensor, sizes: Tensor) -> Tensor:
    return sums / sizes.clamp(min=1e-6)[:, None]


def _length(squares: Tensor) -> Tensor:
    """The floor gives a class with next to no images next to no direction."""
    return (squares.clamp(min=0) + 0.01).sqrt()


def _spans(length: int, width: int) -> list[slice]:
    step = _CELLS // width + 1
    return [slice(start, start + step) for start in range(0, length, step)]
