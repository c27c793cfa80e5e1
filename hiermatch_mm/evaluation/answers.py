"""Answering at the depth that the model is sure of, calibrated on held-out labels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.errors import require
from hiermatch_mm.evaluation.decode import Decoder
from hiermatch_mm.structures import UNKNOWN


@dataclass(frozen=True)
class Guesses:
    """A model's predicted paths for some images, beside their labels.

    Attributes:
        images: `[n]` positions in the dataset's store of images.
        paths: `[n, levels]` class indices.
        confidence: `[n, levels]`, which never rises from coarse to fine.
        labels: `[n, levels]`, -1 where unknown.
    """

    images: np.ndarray
    paths: np.ndarray
    confidence: np.ndarray
    labels: np.ndarray

    @classmethod
    def decode(cls, decoder: Decoder, log_probs: Tensor, images: np.ndarray, labels: np.ndarray) -> "Guesses":
        paths, confidence = decoder.answer(log_probs.float().cpu())
        return cls(images, paths.numpy(), confidence.numpy(), labels)

    @classmethod
    def join(cls, parts: Sequence["Guesses"]) -> "Guesses":
        joined = [np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)]
        order = np.argsort(joined[0], kind="stable")
        return cls(*(values[order] for values in joined))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Guesses":
        return cls(*(tensors[field.name].numpy() for field in fields(cls)))

    def to_tensors(self) -> dict[str, Tensor]:
        return {field.name: torch.from_numpy(getattr(self, field.name)) for field in fields(self)}

    def judged(self) -> tuple[np.ndarray, np.ndarray]:
        """Return confidence and correctness `[n, levels]` of the images that have a finest label."""
        known = self.labels[:, -1] != UNKNOWN
        return self.confidence[known], (self.paths == self.labels)[known]


def answer_depths(confidence: np.ndarray, threshold: float) -> np.ndarray:
    """Return how many levels of each path reach the threshold. 0 is no answer."""
    return np.logical_and.accumulate(confidence >= threshold, axis=1).sum(axis=1)


def score_answers(guesses: Guesses, threshold: float) -> tuple[float | None, list[float]]:
    """Return the percentage of given answers that are right, and the percentage of images at each depth from 0."""
    confidence, right = guesses.judged()
    depths = answer_depths(confidence, threshold)
    given = np.flatnonzero(depths)
    shares = 100 * np.bincount(depths, minlength=confidence.shape[1] + 1) / max(len(depths), 1)
    return (100 * float(right[given, depths[given] - 1].mean()) if len(given) else None), shares.tolist()


def calibrate(held_out: Guesses | None, accuracy: float) -> tuple[float, str | None]:
    """Return the lowest threshold at which held-out answers are right that often, and any caveat."""
    require(0 < accuracy < 1, f"The target accuracy must be between 0 and 1, such as 0.9, not {accuracy:g}.")
    confidence, right = held_out.judged() if held_out else (np.empty((0, 1)), np.empty((0, 1)))
    needed = max(math.ceil(round(5 / (1 - accuracy), 6)), 20)  # enough to expect five mistakes
    if len(right) < needed:
        return accuracy, (
            f"Answers are not calibrated: that takes {needed:,} held-out finest labels, and this model has "
            f"{len(right):,}. They use the model's own confidence, and may be right less often than {accuracy:.0%}."
        )
    # As the threshold falls past a confidence, that image's answer moves one level down.
    order = np.argsort(-confidence, axis=None, kind="stable")
    gained = np.diff(right.astype(np.int64), axis=1, prepend=0).ravel()[order].cumsum()
    given = (order % confidence.shape[1] == 0).cumsum()
    thresholds = confidence.ravel()[order]
    last_of_tie = np.append(thresholds[1:] < thresholds[:-1], True)
    reached = np.flatnonzero(last_of_tie & (given >= needed / 5) & (gained >= accuracy * given - 1e-9))
    if not len(reached):
        return math.inf, f"No answers are given: on held-out labels, this model never reached {accuracy:.0%}."
    return (0.0 if reached[-1] == len(order) - 1 else float(thresholds[reached[-1]])), None
