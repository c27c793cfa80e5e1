"""How a model read labelled images that it was not trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.estimators.answers import Reader, Reading, Thresholds
from hiermatch_mm.evaluation import Predictions
from hiermatch_mm.structures import UNKNOWN

NEW_CLASS = -2
"""In place of a label's class that the model lacks."""


@dataclass(frozen=True)
class CalibrationSet:
    """Images whose labels go deep enough to judge any answer.

    Attributes:
        labels: `[n, levels]`.
        weights: `[n]`, which make them stand for ordinary images.
        outcomes: `[m, 2]`: a confidence and whether it was right, for every level of these labels and of coarser ones.
        as_new: Their reading by a model that lacks their classes, if it can tell similarity.
        are_typical: False if they are too few or too one-sided to support a score.
        doubts: `[n]`: the chance that each label is wrong, if that was estimated.
    """

    reading: Reading
    labels: Tensor
    weights: Tensor
    groups: Tensor
    outcomes: Tensor
    as_new: Reading | None = None
    are_typical: bool = True
    doubts: Tensor | None = None

    @classmethod
    def run(
        cls, reader: Reader, features: Tensor, log_probs: Tensor, labels: Tensor, groups: Tensor
    ) -> "CalibrationSet":
        """Read some labelled images, and keep those that can judge."""
        reading, rows = reader(features, log_probs), torch.from_numpy(can_judge(reader, labels.numpy()))
        as_new = reader.read_as_new(features[rows], labels[rows]) if reader.novelty_detector else None
        kept = Reading(*(values[rows] for values in reading))
        return cls(kept, labels[rows], torch.ones(len(kept.paths)), groups[rows], _outcomes(reading, labels), as_new)

    @classmethod
    def from_tensors(cls, saved: Mapping[str, Any]) -> "CalibrationSet":
        readings: dict[str, Any] = {name: saved[name] and Reading(**saved[name]) for name in ("reading", "as_new")}
        return cls(**{**saved, **readings})

    @classmethod
    def from_predictions(cls, reader: Reader, held_out: Predictions) -> "CalibrationSet":
        """Make what can be made of a run's validation predictions, which say nothing of novelty."""
        known = held_out.labels[:, -1] != UNKNOWN
        paths, confidence, labels = (
            torch.from_numpy(part[known]) for part in (held_out.paths, held_out.confidence, held_out.labels)
        )
        reach, similarity = reader.deepest()[paths[:, -1]], torch.full((len(paths),), torch.nan)
        reading = Reading(paths, confidence, reach, similarity, torch.zeros(paths.shape))
        return cls(reading, labels, torch.ones(len(paths)), torch.arange(len(paths)), _outcomes(reading, labels))

    @classmethod
    def join(cls, parts: Sequence["CalibrationSet"]) -> "CalibrationSet":
        def joined(values: Sequence[Any]) -> Any:
            if isinstance(values[0], Reading):
                return Reading(*map(torch.cat, zip(*values, strict=True)))
            return torch.cat(list(values)) if isinstance(values[0], Tensor) else values[0]

        return cls(**{name: joined([getattr(part, name) for part in parts]) for name in vars(parts[0])})

    def to_tensors(self) -> dict[str, Any]:
        return {name: value._asdict() if isinstance(value, Reading) else value for name, value in vars(self).items()}

    def __len__(self) -> int:
        return len(self.labels)

    def right(self) -> Tensor:
        """Return `[n, levels]`: whether each class is right. As far as a label is wrong, the confidence stands in."""
        agrees = (self.reading.paths == self.labels).float()
        return agrees if self.doubts is None else agrees.lerp(self.reading.confidence, self.doubts[:, None])

    def weighted(self, weights: np.ndarray) -> "CalibrationSet":
        return replace(self, weights=torch.from_numpy(weights).float())

    def score(self, thresholds: Thresholds) -> tuple[float | None, list[float]]:
        """Return the percentage of given answers that are right, and of images at each depth from 0."""
        depths = thresholds.depths(self.reading)
        right = self.right().gather(1, (depths[:, None] - 1).clamp(min=0))[:, 0]
        weights = self.weights.double()
        totals = torch.bincount(depths, weights, minlength=self.labels.shape[1] + 1)
        accuracy = float(100 * (weights * right)[depths > 0].sum() / totals[1:].sum()) if depths.any() else None
        return accuracy, (100 * totals / totals.sum().clamp(min=1e-9)).tolist()


def _outcomes(reading: Reading, labels: Tensor) -> Tensor:
    return torch.stack([reading.confidence, reading.paths == labels], dim=2)[labels != UNKNOWN]


def can_judge(reader: Reader, labels: np.ndarray) -> np.ndarray:
    """Return whether each label `[n, levels]` goes as deep as any answer under it can."""
    depths, lineages = (labels != UNKNOWN).sum(axis=1), reader.decoder.lineages.numpy()
    reach = reader.deepest().numpy()
    enough = (depths == labels.shape[1]) | (labels == NEW_CLASS).any(axis=1)
    for level, size in enumerate(reader.decoder.sizes[:-1]):
        ends = np.bincount(lineages[:, level], reach > level + 1, minlength=size) == 0
        enough |= (depths == level + 1) & ends[labels[:, level].clip(min=0)]
    return enough
