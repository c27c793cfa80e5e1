"""From a head and its features to an honest score, and to what its answers are calibrated on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from hiermatch_mm.evaluation import Decoder, Guesses, Scores
from hiermatch_mm.evaluation.answers import Reader
from hiermatch_mm.evaluation.estimate import Shares, class_shares, estimate, rows_to_score, weights_of
from hiermatch_mm.evaluation.folds import Classify, as_taught, in_batches, make_folds
from hiermatch_mm.evaluation.margins import standard_error
from hiermatch_mm.evaluation.selection import within_label
from hiermatch_mm.evaluation.trials import Trials
from hiermatch_mm.features.familiarity import Familiarity
from hiermatch_mm.features.head import RidgeHead, is_large
from hiermatch_mm.features.on_disk import Features, take
from hiermatch_mm.progress import progress_bar
from hiermatch_mm.structures import UNKNOWN, LabelTable, Provenance

_SAMPLE, _ENOUGH = 20_000, 2000


@dataclass(frozen=True)
class Examples:
    """Images as features, with their labels."""

    features: Features
    labels: LabelTable
    provenance: Provenance

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(take(self.features, rows), self.labels.take(rows), self.provenance.take(rows))


@dataclass(frozen=True)
class Taught:
    """A fitted head, with what its training images say about classes.

    Attributes:
        classes: Each training image's finest label or pseudo-label. Of very many images, only a sample get the latter.
    """

    classify: Classify
    labels: LabelTable
    classes: np.ndarray
    reader: Reader

    @classmethod
    def of(cls, classify: Classify, train: Examples, spans: Sequence[slice], shares: Sequence[float]) -> "Taught":
        """`spans` are each encoder's columns, and `shares` how much each counts."""
        labels = train.labels
        decoder, classes = Decoder(labels.hierarchy), labels.values[:, -1].copy()
        others = np.random.default_rng(0).permutation(labels.unlabelled(-1))
        for rows, log_probs in in_batches(
            classify, train.features, np.sort(others[: _SAMPLE if is_large(labels) else None])
        ):
            classes[rows] = within_label(decoder, log_probs, torch.from_numpy(labels.values[rows])).argmax(dim=1)
        familiarity = Familiarity.fit(train.features, labels, classes, spans, shares)
        return cls(classify, labels, classes, Reader(labels.hierarchy, labels.per_class(), familiarity))

    def class_sizes(self, rows: np.ndarray) -> np.ndarray:
        """Estimate how many of these training images each finest class has."""
        classes, is_guess = self.classes[rows], self.labels.values[rows, -1] == UNKNOWN
        known = classes != UNKNOWN
        weights = np.where(is_guess, is_guess.sum() / max((is_guess & known).sum(), 1), 1)
        return np.bincount(classes[known], weights[known], self.labels.hierarchy.sizes[-1])

    @classmethod
    def fit(cls, head: RidgeHead, train: Examples) -> "Taught":
        classify, evidence = head.fit(train.features, train.labels)
        return cls.of(classify, train, head.spans, evidence.encoders)


@dataclass(frozen=True)
class Assessment:
    """What held-out labels say about a model.

    Attributes:
        scores: As `estimate` gives them, and likewise `no_score`.
        guesses: Their `images` are rows of the examples that were scored.
        suggested: Whether hard, suggested images had to be more than a tenth of those.
        gains: For "coarse" labels and "unlabelled" images: their number, the points they added, and that margin.
    """

    scores: dict[str, float]
    no_score: str | None
    guesses: Guesses
    trials: Trials
    suggested: bool
    gains: dict[str, dict[str, float]]

    def notes(self) -> dict[str, Any]:
        return {"no_score": self.no_score, "suggested": self.suggested, "gains": self.gains}


def assess(
    model: Taught, train: Examples, val: Examples, head: RidgeHead | None = None, sizes: np.ndarray | None = None
) -> Assessment:
    """Score on validation images. With the `head` that made the model, also find what each kind of image added.

    If the images are not ordinary ones, `sizes` says how common each finest class is.
    """
    shares = None if sizes is None else class_shares(train.labels.hierarchy, sizes)
    rows = rows_to_score(val.labels, val.provenance)
    return _assess(
        [(np.arange(len(train.labels)), rows)], [model], train, val, shares, head and head.as_for(train.labels)
    )


def cross_validate(model: Taught, train: Examples, head: RidgeHead, count: int, seed: int = 0) -> Assessment | None:
    """Score by heads that were each fitted without a fold. Returns None if all labels are in one group.

    Of a large collection, one fold has labels enough.
    """
    rows, head = rows_to_score(train.labels, train.provenance), head.as_for(train.labels)
    if not (folds := make_folds(train.labels, train.provenance.groups, rows, count, seed)):
        return None
    if is_partial := is_large(train.labels) and len(folds[0][1]) >= _ENOUGH:
        folds = [(folds[0][0], np.sort(np.random.default_rng(seed).permutation(folds[0][1])[:_SAMPLE]))]
    models = (Taught.fit(head, train.take(kept)) for kept, _ in _with_progress("Cross-validating", folds))
    hierarchy, distinct = train.labels.hierarchy, np.unique(train.provenance.contents, return_index=True)[1]
    return _assess(folds, models, train, train, class_shares(hierarchy, model.class_sizes(distinct)), head, is_partial)


Folds = Sequence[tuple[np.ndarray, np.ndarray]]


def _with_progress(title: str, folds: Folds) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    with progress_bar(title, len(folds)) as advance:
        for fold in folds:
            yield fold
            advance(1)


@torch.no_grad()
def _assess(
    folds: Folds,
    models: Iterable[Taught],
    train: Examples,
    held: Examples,
    shares: Shares,
    head: RidgeHead | None,
    is_partial: bool = True,
) -> Assessment:
    scores, parts, trials, groups = Scores(train.labels.hierarchy), [], [], held.provenance.groups
    for (_, hidden), model in zip(folds, models, strict=True):
        given = held.labels.take(hidden)
        # Only a fold takes a class's labels away from the model. In validation images, a class without any is a miss.
        labels = as_taught(given, model.labels) if held is train else given
        features = take(held.features, hidden)
        for rows, log_probs in in_batches(model.classify, features):
            truth, their_groups = torch.from_numpy(labels.values[rows]), torch.from_numpy(groups[hidden[rows]])
            scores.add(log_probs, truth)
            parts.append(Guesses.decode(scores.decoder, log_probs, hidden[rows], labels.values[rows]))
            trials.append(Trials.run(model.reader, features[rows], log_probs, truth, their_groups))
    guesses, joined = Guesses.join(parts), Trials.join(trials)
    depth = max(int(part.labels.as_given().depths.max()) for part in (train, held))
    passed_over = [counts > 1 for counts in train.labels.per_class()] if is_partial else None
    found, no_score = estimate(scores, guesses, groups[guesses.images], depth, shares, passed_over)
    gains = (
        _gains(folds, head, train, held, guesses, shares) if head and not no_score and train.labels.counts[0] else {}
    )
    joined = replace(joined.weighted(weights_of(joined.labels.numpy(), shares)), are_typical=not no_score)
    suggested = bool(held.provenance.suggested[guesses.images].mean() > 0.1)
    return Assessment(found, no_score, guesses, joined, suggested, gains)


def _gains(
    folds: Folds, head: RidgeHead, train: Examples, held: Examples, guesses: Guesses, shares: Shares
) -> dict[str, dict[str, float]]:
    """Fit the same folds without unlabelled images, and without coarse labels too, and compare image by image."""
    depths, deepest = train.labels.depths, int(train.labels.as_given().depths.max())
    known = guesses.labels[:, deepest - 1] != UNKNOWN
    rows, truth, lineages = guesses.images[known], guesses.labels[known, :deepest], train.labels.hierarchy.lineages()
    weights, groups = weights_of(truth, shares), held.provenance.groups[rows]

    def right_with(fewest: int) -> np.ndarray:
        classes = np.zeros(len(held.labels), dtype=np.int64)
        for kept, hidden in _with_progress("Fitting without some images", folds):
            if len(kept := kept[depths[kept] >= fewest]):
                classify = head.classifier(take(train.features, kept), train.labels.take(kept))
                for some, log_probs in in_batches(classify, held.features, np.intersect1d(hidden, rows)):
                    classes[some] = log_probs.argmax(dim=1)
        return lineages[classes[rows], deepest - 1] == truth[:, -1]

    gains, right = {}, guesses.paths[known, deepest - 1] == truth[:, -1]
    for kind, fewest, added in (("unlabelled", 1, depths == 0), ("coarse", deepest, (depths > 0) & (depths < deepest))):
        if added.any():
            change = right.astype(float) - (right := right_with(fewest))
            gains[kind] = {
                "images": int(added.sum()),
                "points": 100 * float(np.average(change, weights=weights)),
                "margin": 196 * standard_error(change, weights, groups),
            }
    return gains
