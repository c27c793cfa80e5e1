"""Images as features, with their labels."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from hiermatch_mm.evaluation.folds import Features
from hiermatch_mm.structures import LabelTable, Provenance


@dataclass(frozen=True)
class _Subset:
    """Some rows of a table of features, which are not copied."""

    features: Features
    indices: np.ndarray

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        return self.features[self.indices[indices]]


@dataclass(frozen=True)
class Examples:
    features: Features
    labels: LabelTable
    provenance: Provenance

    @classmethod
    def independent(cls, features: Features, labels: LabelTable) -> "Examples":
        return cls(features, labels, Provenance.independent(len(labels)))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: np.ndarray) -> "Examples":
        return Examples(_Subset(self.features, indices), self.labels.take(indices), self.provenance.take(indices))
