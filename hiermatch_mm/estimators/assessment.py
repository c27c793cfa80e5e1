"""From held-out labels to an honest score, and to what a model's answers are calibrated on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.estimators.calibration_set import CalibrationSet, can_judge
from hiermatch_mm.estimators.fitted import FittedModel
from hiermatch_mm.estimators.head import MOST_UNSEEN, Evidence, HeadFitter
from hiermatch_mm.estimators.label_noise import chance_of_wrong, label_odds
from hiermatch_mm.estimators.linear import LinearHead
from hiermatch_mm.evaluation import Decoder, Predictions, Scores
from hiermatch_mm.evaluation.estimate import Shares, class_shares, estimate, rows_to_score, weights_of
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import Fold, in_batches, out_of_fold, predict
from hiermatch_mm.evaluation.margins import standard_error
from hiermatch_mm.progress import progress_bar
from hiermatch_mm.structures import UNKNOWN

T = TypeVar("T")
_ENOUGH = 5000


@dataclass(frozen=True)
class Assessment:
    """What held-out labels say about a model.

    Attributes:
        scores: As `estimate` gives them, and likewise `no_score`.
        predictions: Their `images` are indices of the examples that were scored.
        suggested: Whether hard, suggested images had to be more than a tenth of those.
        doubtful: How many of their labels are more likely wrong than right.
        gains: As `Validation.gains` gives them.
    """

    scores: dict[str, float]
    no_score: str | None
    predictions: Predictions
    calibration_set: CalibrationSet
    suggested: bool
    doubtful: int
    gains: dict[str, dict[str, float]] = field(default_factory=dict)

    def notes(self) -> dict[str, Any]:
        return {"no_score": self.no_score, "suggested": self.suggested, "doubtful": self.doubtful, "gains": self.gains}


@dataclass(frozen=True)
class Validation:
    """Holds labels out: those of `val` if there is one, and else those of each fold of `train` in turn.

    Attributes:
        sizes: How common each finest class is among ordinary images. None if `val` is of ordinary images itself.
    """

    train: Examples
    val: Examples | None
    sizes: np.ndarray | None
    folds: int = 5
    seed: int = 0

    @classmethod
    def for_model(
        cls, model: FittedModel, train: Examples, val: Examples | None, folds: int = 5, seed: int = 0
    ) -> "Validation":
        return cls(train, val, None if val else model.class_sizes(train, seed), folds, seed)

    def assess(self, model: FittedModel, fitter: HeadFitter | None = None) -> Assessment | None:
        """`fitter` made the model's head, and is needed for folds. Returns None if no label can be held out."""

        def fit(kept: np.ndarray) -> FittedModel:
            if self.val:
                return model
            assert fitter is not None
            train = self.train.take(kept)
            return FittedModel.of_head(*fitter.fit(train), train, self.seed)

        return self.assess_folds(self._hold_out(fit, "Cross-validating"))

    @torch.no_grad()
    def assess_folds(self, folds: Iterable[Fold[FittedModel]]) -> Assessment | None:
        """Their indices are of the held-out examples. Any that `rows_to_score` leaves out are passed over."""
        held, tree, scored = self._held, self.train.labels.hierarchy, self._scored
        scores, parts, sets, odds, judges = Scores(tree, top_down=True), [], [], [], []
        for fold in folds:
            positions = np.flatnonzero(np.isin(fold.indices, scored))
            for some, features in in_batches(held.features.__getitem__, fold.indices[positions]):
                indices, labels = fold.indices[positions[some]], fold.labels.values[positions[some]]
                log_probs, truth = fold.model.classify(features), torch.from_numpy(labels)
                groups = torch.from_numpy(held.provenance.groups[indices])
                scores.add(log_probs, truth)
                parts.append(Predictions.decode(scores.decoder, log_probs, indices, labels))
                sets.append(CalibrationSet.run(fold.model.reader, features, log_probs, truth, groups))
                odds.append(label_odds(log_probs, scores.decoder.under(truth), self._by_chance(labels)))
                judges.append(can_judge(fold.model.reader, labels))
        if not parts:
            return None
        predictions, shares = Predictions.join(parts), self._shares
        depth = max(int(part.labels.as_given().depths.max()) for part in (self.train, held))
        is_partial = self.val or len(predictions.images) < len(scored)
        passed_over = [counts > 1 for counts in self.train.labels.per_class()] if is_partial else None
        groups = held.provenance.groups[predictions.images]
        found, no_score = estimate(scores, predictions, groups, depth, shares, passed_over)

        # A wrong label would count a right answer as a miss, and a few of those withhold every answer.
        wrong, joined = chance_of_wrong(torch.cat(odds)), CalibrationSet.join(sets)
        joined = joined.weighted(weights_of(joined.labels.numpy(), shares))
        joined = replace(joined, are_typical=not no_score, doubts=torch.from_numpy(wrong[np.concatenate(judges)]))
        suggested = bool(held.provenance.suggested[predictions.images].mean() > 0.1)
        return Assessment(found, no_score, predictions, joined, suggested, int((wrong > 0.5).sum()))

    def gains(self, found: Assessment, fitter: HeadFitter) -> dict[str, dict[str, float]]:
        """Fit the same folds without the unlabelled images, and without the coarse labels too, and compare.

        Returns, for "coarse" and "unlabelled", the number of `images`, the `points` that they added, and its `margin`.
        """
        depths, deepest = self.train.labels.depths, int(self.train.labels.as_given().depths.max())
        known = found.predictions.labels[:, deepest - 1] != UNKNOWN
        indices, truth = found.predictions.images[known], found.predictions.labels[known, :deepest]
        weights, groups = weights_of(truth, self._shares), self._held.provenance.groups[indices]
        with_them = found.predictions.paths[known, deepest - 1] == truth[:, -1]
        gains, is_coarse = {}, (depths > 0) & (depths < deepest)
        for kind, added, least_depth in (("unlabelled", depths == 0, 1), ("coarse", is_coarse, deepest)):
            if added.any():
                without = self._paths_with(depths >= least_depth, fitter)[indices, deepest - 1] == truth[:, -1]
                change = with_them.astype(float) - without
                gains[kind] = {
                    "images": int(added.sum()),
                    "points": 100 * float(np.average(change, weights=weights)),
                    "margin": 196 * standard_error(change, weights, groups),
                }
                with_them = without
        return gains

    def _paths_with(self, is_used: np.ndarray, fitter: HeadFitter) -> np.ndarray:
        """Return the held-out images' predicted paths, from heads that see only some of the training images."""
        decoder = Decoder(self.train.labels.hierarchy, top_down=True)
        paths = np.full(self._held.labels.values.shape, UNKNOWN)
        for fold in self._hold_out(lambda kept: kept[is_used[kept]], "Fitting without some images"):
            if len(fold.model):
                head = fitter.fit(self.train.take(fold.model))[0]
                for some, log_probs in predict(head, self._held.features, fold.indices):
                    paths[fold.indices[some]] = decoder(log_probs)[0]
        return paths

    def _hold_out(self, fit: Callable[[np.ndarray], T], title: str) -> Iterator[Fold[T]]:
        scored, labels = self._scored, self._held.labels
        if self.val:  # here a class that has no training label is a miss
            yield Fold(fit(np.arange(len(self.train))), scored, labels.take(scored))
            return
        with progress_bar(title, self.folds) as advance:
            for fold in out_of_fold(fit, labels, self.train.provenance.groups, scored, self.folds, self.seed, _ENOUGH):
                yield fold
                advance(1)

    @property
    def _held(self) -> Examples:
        return self.val or self.train

    @cached_property
    def _scored(self) -> np.ndarray:
        return rows_to_score(self._held.labels, self._held.provenance)

    @cached_property
    def _shares(self) -> Shares:
        return None if self.sizes is None else class_shares(self.train.labels.hierarchy, self.sizes)

    def _by_chance(self, labels: np.ndarray) -> Tensor:
        """Return the probability of each label, were it drawn evenly from the labelled classes of its level."""
        classes = [1, *(max(np.count_nonzero(counts), 1) for counts in self.train.labels.per_class())]
        return 1 / torch.tensor(classes)[(labels != UNKNOWN).sum(axis=1)]


@dataclass(frozen=True)
class FitResult:
    head: LinearHead
    evidence: Evidence
    model: FittedModel
    assessment: Assessment | None


def fit_and_assess(
    fitter: HeadFitter, train: Examples, val: Examples | None = None, folds: int = 5, with_gains: bool = True
) -> FitResult:
    """Fit on all of `train`. Score on `val`, or else in that many folds, or with 0 not at all.

    If the unlabelled images clearly lower the score, the head is fitted without them.
    """
    head, evidence = fitter.fit(train)
    model, fitter = FittedModel.of_head(head, evidence, train, fitter.seed), fitter.fixed(evidence)
    validation = Validation.for_model(model, train, val, folds, fitter.seed)
    found = validation.assess(model, fitter) if val or folds else None
    if with_gains and found and not found.no_score and evidence.unseen < MOST_UNSEEN:
        found = replace(found, gains=validation.gains(found, fitter))
        if (gain := found.gains.get("unlabelled")) and gain["points"] < -gain["margin"]:
            without = fit_and_assess(replace(fitter, uses_unlabelled=False), train, val, folds, with_gains=False)
            return replace(without, assessment=without.assessment and replace(without.assessment, gains=found.gains))
    return FitResult(head, evidence, model, found)
