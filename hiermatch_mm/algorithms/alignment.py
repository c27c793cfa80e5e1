"""Distribution alignment (ReMixMatch), towards the class shares that the labels suggest."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hiermatch_mm.algorithms.running import RunningMean
from hiermatch_mm.structures import Hierarchy, LabelTable


class Alignment(nn.Module):
    """Scales each class's probability by its expected share over its recent mean probability."""

    expected: Tensor

    def __init__(self, hierarchy: Hierarchy, momentum: float) -> None:
        super().__init__()
        self.sizes = hierarchy.sizes
        self.recent = nn.ModuleList(RunningMean(size, momentum) for size in self.sizes)
        self.register_buffer("expected", torch.cat([torch.full((size,), 1 / size) for size in self.sizes]))

    def prepare(self, labels: LabelTable) -> None:
        self.expected.copy_(torch.from_numpy(np.concatenate(labels.class_shares())))

    def forward(self, probs: Sequence[Tensor], weights: Tensor) -> list[Tensor]:
        """Return each level's log of the factor `[classes]`, given probabilities and weights `[n, levels]`."""
        return [
            expected.log() - recent(level, weight).clamp(min=1e-12).log()
            for level, weight, recent, expected in zip(
                probs, weights.T, self.recent, self.expected.split(self.sizes), strict=True
            )
        ]
