"""Sets the thresholds of answers from held-out images."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.errors import require
from hiermatch_mm.evaluation.answers import Thresholds
from hiermatch_mm.evaluation.margins import effective_size
from hiermatch_mm.evaluation.trials import NEW_CLASS, Trials

FEWEST_TRIALS = 20
_FEWEST_KNOWN_AS_NEW, _MOST_KNOWN_AS_NEW = 0.03, 0.15
_UNTRIED = Thresholds(0.0, familiar=0.6, lead=0.25, related=0.4)


def calibrate(trials: Trials | None, accuracy: float, closed_set: bool = False) -> tuple[Thresholds, str | None]:
    """Return the lowest thresholds at which answers are right that often, and any caveat.

    With `closed_set`, no image is taken to be of a new class.
    """
    require(0 < accuracy < 1, f"The target accuracy must be between 0 and 1, such as 0.9, not {accuracy:g}.")
    thresholds = Thresholds(0.0) if closed_set else _for_new_classes(trials, accuracy)
    needed, size = trials_needed(accuracy), len(trials or ())
    if trials is not None and size >= needed and trials.are_typical:
        lowest = _confidence_for(trials, thresholds, accuracy)
        caveat = f"No answers are given: on held-out labels, this model never reached {100 * accuracy:g}%."
        return replace(thresholds, confidence=lowest), caveat if lowest == math.inf else None
    # What the labels do show still holds, or asking for more could give worse answers.
    shown = _confidence_for(trials, thresholds, min(1 - 2 / size, accuracy)) if trials and size >= FEWEST_TRIALS else 0
    cause = f"that takes {needed:,} held-out labels, and this model has {size:,}"
    return replace(thresholds, confidence=max(accuracy, shown)), (
        f"Answers are not calibrated: {cause if size < needed else 'the labels cannot support a score'}. They use the "
        f"model's own confidence, and may be right less often than {100 * accuracy:g}%."
    )


def _confidence_for(trials: Trials, others: Thresholds, accuracy: float) -> float:
    reading, depths = trials.reading, others.depths(trials.reading)
    lowest = _lowest(reading.confidence, depths, (reading.paths == trials.labels).numpy(), trials, accuracy)
    if lowest == math.inf:  # among a few labels, two confident misses are enough for that
        lowest = _lowest(reading.confidence, depths, _smoothed(trials), trials, accuracy, spare=0)
    return 0.0 if lowest < math.inf and replace(others, confidence=lowest).depths(reading).equal(depths) else lowest


def trials_needed(accuracy: float) -> int:
    """Enough to expect two mistakes."""
    return max(math.ceil(round(2 / (1 - accuracy), 6)), FEWEST_TRIALS)


def familiar_from(trials: Trials | None) -> float:
    """Return the likeness that is equally far from known and left-out classes, or that few known images lack."""
    if (found := _likenesses(trials)) is None:
        return _UNTRIED.familiar
    known, new = found
    spreads = known.std() + 1e-3, new.std() + 1e-3
    between = (known.mean() * spreads[1] + new.mean() * spreads[0]) / sum(spreads)
    # A few classes lie far apart, and say little about how near a new one may come.
    between = max(between, np.quantile(known, _FEWEST_KNOWN_AS_NEW))
    # Images that all look the same have no spread to go by, so there is always some room below them.
    return max(float(min(between, np.quantile(known, _MOST_KNOWN_AS_NEW), 0.9 * np.median(known))), 0.05)


def _likenesses(trials: Trials | None) -> tuple[np.ndarray, np.ndarray] | None:
    if trials is None or trials.as_new is None:
        return None
    known, new = trials.reading.likeness[(trials.labels != NEW_CLASS).all(dim=1)], trials.as_new.likeness.clamp(min=0)
    return (known.numpy(), new.numpy()) if len(known) >= FEWEST_TRIALS else None


def _for_new_classes(trials: Trials | None, accuracy: float) -> Thresholds:
    if trials is None or trials.as_new is None or (found := _likenesses(trials)) is None:
        return _UNTRIED
    familiar = familiar_from(trials)
    related = min(max(float(np.quantile(found[1], 0.25)), familiar / 2), float(np.quantile(found[0], 0.02)), familiar)
    loosest, as_new = Thresholds(0.0, familiar, -math.inf, related), trials.as_new
    depths = loosest.depths(as_new) * (as_new.likeness < familiar)
    right = (as_new.paths == trials.labels).numpy()
    return replace(loosest, lead=_lowest(as_new.leads, depths, right, trials, accuracy))


def _smoothed(trials: Trials) -> np.ndarray:
    """Return each answer's chance of being right, by a logistic curve through all outcomes (Platt scaling)."""
    confidence, right = trials.outcomes.double().T
    inputs, found = np.stack([confidence.logit(1e-4).numpy(), np.ones(len(right))], axis=1), np.zeros(2)
    for _ in range(25):  # Newton's steps, with a slight penalty
        chance = 1 / (1 + np.exp(-inputs @ found))
        curvature = (inputs.T * chance * (1 - chance)) @ inputs + np.eye(2)
        found += np.linalg.solve(curvature, inputs.T @ (right.numpy() - chance) - found)
    return (trials.reading.confidence.logit(1e-4) * found[0] + found[1]).sigmoid().numpy()


def _lowest(
    scores: Tensor, deepest: Tensor, right: np.ndarray, trials: Trials, accuracy: float, spare: float = 0.5
) -> float:
    """Return the lowest threshold on `scores` at which the answers reach the accuracy.

    Args:
        scores: `[n, levels]`, which never rise from coarse to fine.
        deepest: `[n]`: how many levels each image could be answered at.
        right: `[n, levels]`: whether an answer there is right, or the chance of that.
        spare: The standard errors by which they must pass it.
    """
    weights = trials.weights.double().numpy()
    rows, levels = (torch.arange(right.shape[1]) < deepest[:, None]).numpy().nonzero()
    if not len(rows):
        return math.inf
    answered = rows[levels == 0]
    outcomes = right[answered, deepest.numpy()[answered] - 1]
    size = effective_size(outcomes, weights[answered], trials.groups.numpy()[answered])

    # As the threshold falls past a score, that image's answer moves one level down.
    order = np.argsort(-scores.numpy()[rows, levels], kind="stable")
    rows, levels = rows[order], levels[order]
    thresholds = scores.numpy()[rows, levels]
    gained = (weights[rows] * np.diff(right.astype(float), axis=1, prepend=0)[rows, levels]).cumsum()
    given = (weights[rows] * (levels == 0)).cumsum() + 1e-12
    share = (gained / given).clip(0, 1)
    at_least = share - spare * np.sqrt(share * (1 - share) / (size * given / given[-1]))
    possible = np.append(thresholds[1:] < thresholds[:-1], True) & ((levels == 0).cumsum() >= FEWEST_TRIALS / 2)
    return float(thresholds[possible & (at_least >= accuracy - 1e-9)].min(initial=math.inf))
