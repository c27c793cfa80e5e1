"""How a model read labelled images that it was not trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.evaluation.answers import Reader, Reading, Thresholds
from hiermatch_mm.structures import UNKNOWN, Hierarchy

NEW_CLASS = -2
"""In place of a label's class that the model lacks."""


@dataclass(frozen=True)
class Trials:
    """Images whose labels go deep enough to judge any answer.

    Attributes:
        labels: `[n, levels]`.
        weights: `[n]`, which make them stand for ordinary images.
        outcomes: `[m, 2]`: a confidence and whether it was right, for every level of these labels and of coarser ones.
        as_new: Their reading by a model that lacks their classes, if it can tell likeness.
        are_typical: False if they are too few or too one-sided to support a score.
    """

    reading: Reading
    labels: Tensor
    weights: Tensor
    groups: Tensor
    outcomes: Tensor
    as_new: Reading | None = None
    are_typical: bool = True

    @classmethod
    def run(cls, reader: Reader, features: Tensor, log_probs: Tensor, labels: Tensor, groups: Tensor) -> "Trials":
        """Read some labelled images, and keep those that can judge."""
        reading, rows = reader(features, log_probs), torch.from_numpy(_can_judge(reader, labels.numpy()))
        as_new = reader.read_as_new(features[rows], labels[rows]) if reader.familiarity else None
        kept = Reading(*(values[rows] for values in reading))
        return cls(kept, labels[rows], torch.ones(len(kept.paths)), groups[rows], _outcomes(reading, labels), as_new)

    @classmethod
    def from_checkpoint(cls, checkpoint: Mapping[str, Any]) -> "Trials | None":
        """Return those of a new site, or of the fit, or what can be made of a run's held-out predictions."""
        if saved := checkpoint.get("site_trials") or checkpoint.get("trials"):
            return cls(**saved | {name: Reading(**saved[name]) for name in ("reading", "as_new")})
        if "held_out" not in checkpoint:
            return None
        meta, held_out = checkpoint["meta"], checkpoint["held_out"]
        known = held_out["labels"][:, -1] != UNKNOWN
        paths, confidence, labels = (held_out[name][known] for name in ("paths", "confidence", "labels"))
        reach = Reader(Hierarchy.from_dict(meta["hierarchy"]), meta["labels_per_class"]).deepest()[paths[:, -1]]
        reading = Reading(paths, confidence, reach, torch.full((len(paths),), torch.nan), torch.zeros(paths.shape))
        return cls(reading, labels, torch.ones(len(paths)), torch.arange(len(paths)), _outcomes(reading, labels))

    @classmethod
    def join(cls, parts: Sequence["Trials"]) -> "Trials":
        def joined(values: Sequence[Any]) -> Any:
            if isinstance(values[0], Reading):
                return Reading(*map(torch.cat, zip(*values, strict=True)))
            return torch.cat(list(values)) if isinstance(values[0], Tensor) else values[0]

        return cls(**{name: joined([getattr(part, name) for part in parts]) for name in vars(parts[0])})

    def to_tensors(self) -> dict[str, Any]:
        return {name: value._asdict() if isinstance(value, Reading) else value for name, value in vars(self).items()}

    def __len__(self) -> int:
        return len(self.labels)

    def weighted(self, weights: np.ndarray) -> "Trials":
        return replace(self, weights=torch.from_numpy(weights).float())

    def score(self, thresholds: Thresholds) -> tuple[float | None, list[float]]:
        """Return the percentage of given answers that are right, and of images at each depth from 0."""
        depths = thresholds.depths(self.reading)
        right = (self.reading.paths == self.labels).gather(1, (depths[:, None] - 1).clamp(min=0))[:, 0]
        weights = self.weights.double()
        totals = torch.bincount(depths, weights, minlength=self.labels.shape[1] + 1)
        accuracy = float(100 * weights[right & (depths > 0)].sum() / totals[1:].sum()) if depths.any() else None
        return accuracy, (100 * totals / totals.sum().clamp(min=1e-9)).tolist()


def _outcomes(reading: Reading, labels: Tensor) -> Tensor:
    return torch.stack([reading.confidence, reading.paths == labels], dim=2)[labels != UNKNOWN]


def _can_judge(reader: Reader, labels: np.ndarray) -> np.ndarray:
    """Return whether each label `[n, levels]` goes as deep as any answer under it can."""
    depths, lineages = (labels != UNKNOWN).sum(axis=1), reader.decoder.lineages.numpy()
    reach = reader.deepest().numpy()
    enough = (depths == labels.shape[1]) | (labels == NEW_CLASS).any(axis=1)
    for level, size in enumerate(reader.decoder.sizes[:-1]):
        ends = np.bincount(lineages[:, level], reach > level + 1, minlength=size) == 0
        enough |= (depths == level + 1) & ends[labels[:, level].clip(min=0)]
    return enough
