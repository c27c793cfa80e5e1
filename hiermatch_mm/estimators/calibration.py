"""Sets the thresholds of answers from held-out images."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.errors import require
from hiermatch_mm.estimators.answers import USUAL_THRESHOLDS, Thresholds
from hiermatch_mm.estimators.calibration_set import NEW_CLASS, CalibrationSet
from hiermatch_mm.evaluation.margins import effective_size

FEWEST_LABELS = 20
_FEWEST_KNOWN_AS_NEW, _MOST_KNOWN_AS_NEW = 0.03, 0.15


class Calibrator:
    """Sets a model's thresholds for any target accuracy.

    Attributes:
        held_out: What it goes by, if anything.
        familiar: The similarity below which an image may be of a new class.
    """

    def __init__(self, held_out: CalibrationSet | None) -> None:
        self.held_out, self._similarities = held_out, _similarities(held_out)
        self.familiar = _familiar(*self._similarities) if self._similarities else USUAL_THRESHOLDS.familiar

    def thresholds(self, accuracy: float, closed_set: bool = False) -> tuple[Thresholds, str | None]:
        """Return the lowest thresholds at which answers are right that often, and any caveat.

        With `closed_set`, no image is taken to be of a new class.
        """
        require(0 < accuracy < 1, f"The target accuracy must be between 0 and 1, such as 0.9, not {accuracy:g}.")
        thresholds = Thresholds(0.0) if closed_set else self._for_new_classes(accuracy)
        held_out, needed, size = self.held_out, labels_needed(accuracy), len(self.held_out or ())
        if held_out is not None and size >= needed and held_out.are_typical:
            lowest = _confidence_for(held_out, thresholds, accuracy)
            caveat = f"No answers are given: on held-out labels, this model never reached {100 * accuracy:g}%."
            return replace(thresholds, confidence=lowest), caveat if lowest == math.inf else None
        lowest = accuracy
        # What the labels do show still holds, or asking for more could give worse answers.
        if held_out and size >= FEWEST_LABELS:
            lowest = max(lowest, _confidence_for(held_out, thresholds, min(1 - 2 / size, accuracy)))
        cause = f"that takes {needed:,} held-out labels, and this model has {size:,}"
        return replace(thresholds, confidence=lowest), (
            f"Answers are not calibrated: {cause if size < needed else 'the labels cannot support a score'}. They use "
            f"the model's own confidence, and may be right less often than {100 * accuracy:g}%."
        )

    def _for_new_classes(self, accuracy: float) -> Thresholds:
        held_out = self.held_out
        if held_out is None or held_out.as_new is None or self._similarities is None:
            return USUAL_THRESHOLDS
        related = min(float(np.quantile(self._similarities[1], 0.25)), self.familiar)
        loosest, as_new = Thresholds(0.0, self.familiar, -math.inf, related), held_out.as_new
        depths = loosest.depths(as_new) * (as_new.similarity < self.familiar)
        right = (as_new.paths == held_out.labels).float()
        if held_out.doubts is not None:  # a wrong label cannot say what a photo's nearest other class should be
            held_out = held_out.weighted((held_out.weights * (1 - held_out.doubts).clamp(min=1e-3)).numpy())
        return replace(loosest, lead=_lowest(as_new.leads, depths, right.numpy(), held_out, accuracy))


def _confidence_for(held_out: CalibrationSet, others: Thresholds, accuracy: float) -> float:
    reading, depths = held_out.reading, others.depths(held_out.reading)
    lowest = _lowest(reading.confidence, depths, held_out.right().numpy(), held_out, accuracy)
    if lowest == math.inf:  # among a few labels, two confident misses are enough for that
        lowest = _lowest(reading.confidence, depths, _smoothed(held_out), held_out, accuracy, spare=0)
    return 0.0 if lowest < math.inf and replace(others, confidence=lowest).depths(reading).equal(depths) else lowest


def labels_needed(accuracy: float) -> int:
    """Enough to expect two mistakes."""
    return max(math.ceil(round(2 / (1 - accuracy), 6)), FEWEST_LABELS)


def _familiar(known: np.ndarray, new: np.ndarray) -> float:
    """Return the similarity that is equally far from known and left-out classes, or that few known images lack."""
    spreads = known.std() + 1e-3, new.std() + 1e-3
    between = (known.mean() * spreads[1] + new.mean() * spreads[0]) / sum(spreads)
    # A few classes lie far apart, and say little about how near a new one may come.
    between = max(between, np.quantile(known, _FEWEST_KNOWN_AS_NEW))
    # Images that all look the same have no spread to go by, so there is always some room below them.
    return max(float(min(between, np.quantile(known, _MOST_KNOWN_AS_NEW), 0.9 * np.median(known))), 0.05)


def _similarities(held_out: CalibrationSet | None) -> tuple[np.ndarray, np.ndarray] | None:
    if held_out is None or held_out.as_new is None:
        return None
    known, new = (
        held_out.reading.similarity[(held_out.labels != NEW_CLASS).all(dim=1)],
        held_out.as_new.similarity.clamp(min=0),
    )
    return (known.numpy(), new.numpy()) if len(known) >= FEWEST_LABELS else None


def _smoothed(held_out: CalibrationSet) -> np.ndarray:
    """Return each answer's chance of being right, by a logistic curve through all outcomes (Platt scaling)."""
    from sklearn.linear_model import LogisticRegression  # it takes a second to import, and is seldom needed

    # A hit and a miss at even odds are added, since there may be none of either.
    confidence, right = torch.cat([held_out.outcomes, torch.tensor([[0.5, 0], [0.5, 1]])]).T
    curve = LogisticRegression().fit(confidence.logit(1e-4)[:, None].numpy(), right.numpy())
    logits = held_out.reading.confidence.logit(1e-4).numpy()
    return curve.predict_proba(logits.reshape(-1, 1))[:, 1].reshape(logits.shape)


def _lowest(
    scores: Tensor, deepest: Tensor, right: np.ndarray, held_out: CalibrationSet, accuracy: float, spare: float = 1
) -> float:
    """Return the lowest threshold on `scores` at which the answers reach the accuracy.

    Args:
        scores: `[n, levels]`, which never rise from coarse to fine.
        deepest: `[n]`: how many levels each image could be answered at.
        right: `[n, levels]`: whether an answer there is right, or the chance of that.
        spare: The standard errors by which they must pass it.
    """
    weights = held_out.weights.double().numpy()
    rows, levels = (torch.arange(right.shape[1]) < deepest[:, None]).numpy().nonzero()
    if not len(rows):
        return math.inf
    answered = rows[levels == 0]
    outcomes = right[answered, deepest.numpy()[answered] - 1]
    size = effective_size(outcomes, weights[answered], held_out.groups.numpy()[answered])

    # As the threshold falls past a score, that image's answer moves one level down.
    order = np.argsort(-scores.numpy()[rows, levels], kind="stable")
    rows, levels = rows[order], levels[order]
    thresholds = scores.numpy()[rows, levels]
    gained = (weights[rows] * np.diff(right.astype(float), axis=1, prepend=0)[rows, levels]).cumsum()
    given = (weights[rows] * (levels == 0)).cumsum() + 1e-12
    share = (gained / given).clip(0, 1)
    at_least = share - spare * np.sqrt(share * (1 - share) / (size * given / given[-1]))
    possible = np.append(thresholds[1:] < thresholds[:-1], True) & ((levels == 0).cumsum() >= FEWEST_LABELS / 2)
    return float(thresholds[possible & (at_least >= accuracy - 1e-9)].min(initial=math.inf))
