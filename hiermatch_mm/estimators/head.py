"""Fits a linear head on features, from labels of any level, unlabelled images and class names.

docs/method.md states the model. This uses no file and no global random state.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.errors import ArgumentError
from hiermatch_mm.estimators import evidence
from hiermatch_mm.estimators.linear import LinearHead, name_logits
from hiermatch_mm.estimators.mixture import Discriminants, Mixture
from hiermatch_mm.estimators.prior import prior_counts, unseen_share_by_names
from hiermatch_mm.estimators.projection import Projection
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.estimate import rows_to_score
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import Features, in_batches, out_of_fold
from hiermatch_mm.evaluation.margins import standard_error
from hiermatch_mm.structures import LabelTable

UNLABELLED_WEIGHTS = (0.25, 0.05, 0.75)
"""The first is the default, and another must beat it on held-out labels by two standard errors."""
MOST_UNSEEN = 0.2
"""Above this share of classes without a label, held-out labels cannot judge what the unlabelled images teach."""
_FOR_ONE_CLASS = 96  # components
_TEMPERATURES = torch.logspace(-1, 2, 7, base=2)
# Sample sizes, which bound the time and memory of a fit.
_FOR_AXES, _REFERENCES, _HELD_OUT, _IN_MIXTURE, _IN_MIXTURE_PER_CLASS = 2000, 1000, 400, 50_000, 10


@dataclass(frozen=True)
class HeadSettings:
    """A frozen config's `model.head`, and arguments of `HierarchicalClassifier`, which explains them."""

    components: int | None = 640
    penalty: float = 0.5
    concentration: float = 28.0
    rounds: int = 8
    unlabelled_weight: float | None = None
    temperature: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            may_be_zero = name in ("rounds", "unlabelled_weight")
            if value is not None and not (0 < value < math.inf or (may_be_zero and value == 0)):
                raise ArgumentError(
                    f"The head's {name} must be {'at least' if may_be_zero else 'above'} 0, not {value}."
                )


@dataclass(frozen=True)
class Evidence:
    """What a fit found that it should go by.

    Attributes:
        views: Each one's share.
        names: The weight of the class names' logits, or None if there were no names.
        outliers: The indices of the unlabelled images that were unlike every labelled one, of those that were used.
        unseen: The prior share of the classes that have no label.
    """

    views: list[float]
    names: float | None
    unlabelled_weight: float
    temperature: float
    outliers: np.ndarray
    uses_unlabelled: bool
    unseen: float


@dataclass(frozen=True)
class HeadFitter:
    """Everything that a fit needs but its examples.

    Attributes:
        views: The width of each.
        names: As for `name_logits`.
    """

    views: Sequence[int]
    names: Mapping[str, Tensor] = field(default_factory=dict)
    settings: HeadSettings = field(default_factory=HeadSettings)
    seed: int = 0
    uses_unlabelled: bool = True

    def fixed(self, found: Evidence | None = None) -> "HeadFitter":
        """Return one that holds out no labels, and takes what an earlier fit found from them, or the defaults."""
        weight = found.unlabelled_weight if found else self._weights[0]
        temperature = found.temperature if found else _cautious(self._temperatures, 0 * self._temperatures)
        return replace(self, settings=replace(self.settings, unlabelled_weight=weight, temperature=temperature))

    @torch.no_grad()
    def fit(self, examples: Examples) -> tuple[LinearHead, Evidence]:
        examples = examples if self.uses_unlabelled else examples.take(examples.labels.labelled(0))
        features, labels, rng = examples.features, examples.labels, np.random.default_rng(self.seed)
        stands_for = _sample(labels, rng)
        references = examples.take(rng.permutation(labels.labelled(0))[:_REFERENCES])
        weights, is_outlier = self._screen(examples, references, is_used=stands_for > 0)
        prior = self._prior(examples, weights, is_outlier, rng)
        unseen = float(prior[labels.per_class()[-1] == 0].sum() / prior.sum())
        weights[is_outlier] = unseen  # it counts only as far as images may be of classes that have no label
        components = self.settings.components and min(self.settings.components, _most_components(labels, prior))
        projection = fit_projection(features, labels, weights, self.views, components, rng)
        shares = evidence.weigh_views(projection, references)
        projection.lengths = shares.sqrt()
        names_weight = evidence.weigh_names(self._zero_shot, references, prior) if self.names else 0.0

        def mixture(kept: np.ndarray) -> Mixture:
            return Mixture(
                lambda some: projection(features[kept[some]]),
                (lambda some: names_weight * self._zero_shot(features[kept[some]])) if names_weight else None,
                labels.take(kept),
                prior,
                weights[kept],
                stands_for[kept],
                is_outlier[kept],
                self.settings.penalty,
                self.settings.concentration,
                rng,
            )

        def head(found: Discriminants, temperature: float, log_prior: Tensor | float) -> LinearHead:
            weight, bias = found.weight / temperature, found.bias / temperature + log_prior
            return LinearHead(projection, weight, bias, self.names, names_weight / temperature)

        can_judge = labels.counts[0] < len(labels) and unseen < MOST_UNSEEN
        tried = self._weights if can_judge else self._weights[:1]
        weight, temperature = self._choose(examples, tried, mixture, lambda found: head(found, 1.0, 0.0))
        found = mixture(np.arange(len(labels))).fit(weight, self.settings.rounds)
        names, outliers = names_weight if self.names else None, np.flatnonzero(is_outlier)
        notes = Evidence(shares.tolist(), names, weight, temperature, outliers, self.uses_unlabelled, unseen)
        return head(found, temperature, found.shares.log()), notes

    def _screen(self, examples: Examples, references: Examples, is_used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each image's weight, and whether it is an outlier."""
        weights, is_outlier = is_used.astype(float), np.zeros(len(examples), dtype=bool)
        unlabelled = np.flatnonzero((examples.labels.depths == 0) & is_used)
        if len(references) and len(unlabelled):
            screened = evidence.screen_unlabelled(examples.take(unlabelled).features, references, self.views)
            weights[unlabelled], is_outlier[unlabelled] = screened
        return weights, is_outlier

    def _prior(
        self, examples: Examples, weights: np.ndarray, is_outlier: np.ndarray, rng: np.random.Generator
    ) -> Tensor:
        if not self.names:
            return prior_counts(examples.labels)
        # The fewer classes have labels, the less it says that an image is unlike them.
        seen = max(int((examples.labels.per_class()[-1] > 0).sum()), 1)
        weights = np.where(is_outlier, weights / seen, weights)
        return prior_counts(examples.labels, unseen_share_by_names(self._zero_shot, examples, weights, rng))

    def _choose(
        self,
        examples: Examples,
        weights: Sequence[float],
        mixture: Callable[[np.ndarray], Mixture],
        likelihood: Callable[[Discriminants], LinearHead],
    ) -> tuple[float, float]:
        """Return the unlabelled images' weight and the temperature that held-out labels speak for."""
        labels, groups, temperatures = examples.labels, examples.provenance.groups, self._temperatures
        if len(weights) == len(temperatures) == 1:
            return weights[0], float(temperatures)
        codes, scored = labels.codes(), rows_to_score(labels, examples.provenance)
        scored = scored[np.bincount(codes[labels.labelled(0)])[codes[scored]] > 1]
        # The labels need not have the images' class shares, so they are judged under their own.
        log_prior, decoder = (
            (prior_counts(labels) + torch.tensor(labels.per_class()[-1])).log(),
            Decoder(labels.hierarchy),
        )
        parts, held_out = [torch.zeros(0, len(weights), len(temperatures))], [scored[:0]]
        for fold in out_of_fold(mixture, labels, groups, scored, 3, self.seed, _HELD_OUT):
            heads = [likelihood(fold.model.fit(weight, self.settings.rounds)) for weight in weights]
            for some, features in in_batches(examples.features.__getitem__, fold.indices):
                allowed = decoder.under(torch.from_numpy(fold.labels.values[some]))
                each = [
                    evidence.label_likelihoods(head(features), 1 / temperatures, log_prior, allowed) for head in heads
                ]
                parts.append(torch.stack(each, dim=1))
            held_out.append(fold.indices)
        likelihoods, held_groups = torch.cat(parts), groups[np.concatenate(held_out)]
        totals, best = likelihoods.sum(dim=0), 0
        if len(likelihoods):
            at_best = likelihoods[:, range(len(weights)), totals.argmax(dim=1)].double().numpy()
            gains = (at_best - at_best[:, :1]).T
            ones = np.ones(len(at_best))
            best = int(np.argmax([gain.mean() - 2 * standard_error(gain, ones, held_groups) for gain in gains]))
        return weights[best], _cautious(temperatures, totals[best])

    def _zero_shot(self, features: Tensor) -> Tensor:
        return name_logits(features, self.names, self.views)

    @property
    def _weights(self) -> Sequence[float]:
        return UNLABELLED_WEIGHTS if (given := self.settings.unlabelled_weight) is None else [given]

    @property
    def _temperatures(self) -> Tensor:
        return _TEMPERATURES if (given := self.settings.temperature) is None else torch.tensor([float(given)])


def _most_components(labels: LabelTable, prior: Tensor) -> int:
    """With far more components than images, whitening would leave all of those equally far apart.

    With far more than the classes need, the likelihoods are flat, and the learnt shares can outweigh them until one
    class takes every image. Only while labels are very few are flat likelihoods the smaller evil.
    """
    classes = float(torch.special.entr(prior / prior.sum()).sum().exp())
    scarcity = classes / max(len(labels.labelled(0)), 1)
    return min(4 * len(labels), int(_FOR_ONE_CLASS * classes**0.5 * (1 + 2 * scarcity)))


def _cautious(temperatures: Tensor, log_likelihoods: Tensor) -> float:
    """Return the posterior's mean plus its deviation, so that a head which few labels have tested is less sure."""
    posterior, logs = log_likelihoods.softmax(dim=0), temperatures.log()
    mean = posterior @ logs
    return float((mean + (posterior @ (logs - mean).square()).sqrt()).exp())


def fit_projection(
    features: Features,
    labels: LabelTable,
    weights: np.ndarray,
    views: Sequence[int],
    components: int | None,
    rng: np.random.Generator,
) -> Projection:
    """Fit it on a sample of the images that have a weight, which has labelled ones however rare they are."""
    kinds = (np.flatnonzero((weights > 0) & kind) for kind in (labels.depths > 0, labels.depths == 0))
    sample = np.concatenate([rng.permutation(kind)[:_FOR_AXES] for kind in kinds])
    return Projection.fit(features[sample], views, components, torch.from_numpy(weights[sample]).float())


def _sample(labels: LabelTable, rng: np.random.Generator) -> np.ndarray:
    """Return how many images each stands for. All finest labels are used, and of very many other images a sample."""
    most, stands_for = max(_IN_MIXTURE, _IN_MIXTURE_PER_CLASS * labels.hierarchy.sizes[-1]), np.ones(len(labels))
    depths = labels.depths
    for kind in (depths == 0, (depths > 0) & (depths < labels.hierarchy.depth)):
        if kind.sum() > most:
            stands_for[kind] = 0
            stands_for[rng.permutation(np.flatnonzero(kind))[:most]] = kind.sum() / most
    return stands_for
