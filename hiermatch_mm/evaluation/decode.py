"""Turns finest-level probabilities into a path through the tree."""

import torch
from torch import Tensor, nn

from hiermatch_mm.structures import UNKNOWN, Hierarchy


class Decoder(nn.Module):
    """The answer is the likeliest finest class with its ancestors, so it is always a real path.

    A coarser class's probability is the sum over its descendants.
    """

    lineages: Tensor

    def __init__(self, hierarchy: Hierarchy) -> None:
        super().__init__()
        self.sizes = hierarchy.sizes
        self.register_buffer("lineages", torch.from_numpy(hierarchy.lineages()), persistent=False)

    def forward(self, log_probs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Map `[n, finest classes]` to paths `[n, levels]` and probabilities `[n, classes]` per level."""
        probs = log_probs.exp()
        coarser = [
            probs.new_zeros(probs.shape[0], classes).scatter_add(1, self.lineages[:, level].expand_as(probs), probs)
            for level, classes in enumerate(self.sizes[:-1])
        ]
        return self.lineages[log_probs.argmax(dim=1)], [*coarser, probs]

    def under(self, labels: Tensor) -> Tensor:
        """Return `[n, finest classes]`: whether the class lies under each label `[n, levels]`."""
        possible = torch.ones(len(labels), len(self.lineages), dtype=torch.bool)
        for label, ancestors in zip(labels.T, self.lineages.T, strict=True):
            possible &= (label[:, None] == UNKNOWN) | (label[:, None] == ancestors)
        return possible

    def answer(self, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the paths, and the probability of each class on them, both `[n, levels]`."""
        paths, probs = self(log_probs)
        confidence = torch.cat([level.gather(1, paths[:, at, None]) for at, level in enumerate(probs)], dim=1)
        return paths, confidence.clamp(max=1)
