"""How some images came to be there, which decides what their labels say about new ones."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Provenance:
    """Each attribute has one entry per image.

    Attributes:
        groups: Images with the same number were taken together, and are held out together.
        contents: Identical files have the same number.
        suggested: Whether its label was asked for because of what a model made of it.
        easy: Whether that was because the model was sure. Such a label is never scored.
    """

    groups: np.ndarray
    contents: np.ndarray
    suggested: np.ndarray
    easy: np.ndarray

    @classmethod
    def independent(cls, size: int) -> "Provenance":
        return cls(np.arange(size), np.arange(size), np.zeros(size, dtype=bool), np.zeros(size, dtype=bool))

    def is_independent(self) -> bool:
        return not self.suggested.any() and len(np.unique(self.groups)) == len(self.groups)

    def take(self, rows: np.ndarray) -> "Provenance":
        return Provenance(self.groups[rows], self.contents[rows], self.suggested[rows], self.easy[rows])
