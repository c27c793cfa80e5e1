"""Turns finest-level probabilities into a path through the tree."""

import torch
from torch import Tensor, nn

from hiermatch_mm.structures import UNKNOWN, Hierarchy


class Decoder(nn.Module):
    """Chooses a real path. A coarser class's probability is the sum over its descendants.

    Args:
        top_down: Take the likeliest top class, then its likeliest child, and so on. So no coarse class on the path has
            a likelier sibling. Otherwise the path is the likeliest finest class with its ancestors, as in the paper.
    """

    lineages: Tensor

    def __init__(self, hierarchy: Hierarchy, top_down: bool = False) -> None:
        super().__init__()
        self.hierarchy, self.sizes, self.top_down = hierarchy, hierarchy.sizes, top_down
        self.register_buffer("lineages", torch.from_numpy(hierarchy.lineages()), persistent=False)
        for level in range(1, hierarchy.depth - 1):
            self.register_buffer(f"parents_{level}", torch.tensor(hierarchy.parents[level]), persistent=False)

    def forward(self, log_probs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Map `[n, finest classes]` to paths `[n, levels]` and probabilities `[n, classes]` per level."""
        *coarser, probs = self.marginals(log_probs)
        if self.top_down and coarser:
            chosen = coarser[0].argmax(dim=1, keepdim=True)
            for level, of_level in enumerate(coarser[1:], start=1):
                is_child = self.get_buffer(f"parents_{level}") == chosen
                chosen = torch.where(is_child, of_level, -1).argmax(dim=1, keepdim=True)
            log_probs = torch.where(self.lineages[:, -2] == chosen, log_probs, -torch.inf)
        return self.lineages[log_probs.argmax(dim=1)], [*coarser, probs]

    def marginals(self, log_probs: Tensor) -> list[Tensor]:
        """Return the probabilities `[n, classes]` of every level."""
        probs = log_probs.exp()
        coarser = [
            probs.new_zeros(probs.shape[0], classes).scatter_add(1, self.lineages[:, level].expand_as(probs), probs)
            for level, classes in enumerate(self.sizes[:-1])
        ]
        return [*coarser, probs]

    def risks(self, log_probs: Tensor) -> Tensor:
        """Return `[n, finest classes]`: the expected tree distance of predicting each (Karthik et al., 2021).

        That distance counts the levels at which the ancestors differ, so no table of all pairs of classes is needed.
        """
        risks = torch.zeros_like(log_probs)
        for probs, ancestors in zip(self.marginals(log_probs), self.lineages.T, strict=True):
            risks += 1 - probs[:, ancestors]
        return risks

    def under(self, labels: Tensor) -> Tensor:
        """Return `[n, finest classes]`: whether the class lies under each label `[n, levels]`."""
        # A label's ancestors are filled in, so only its deepest class need be compared.
        depths = (labels != UNKNOWN).sum(dim=1)
        possible = torch.ones(len(labels), len(self.lineages), dtype=torch.bool)
        for level, ancestors in enumerate(self.lineages.T.int().contiguous()):
            here = depths == level + 1
            possible[here] = labels[here, level, None].int() == ancestors
        return possible

    def within(self, log_probs: Tensor, labels: Tensor) -> Tensor:
        """Return finest probabilities `[n, classes]`, given that each image lies under its label `[n, levels]`."""
        return log_probs.clamp(min=-1e4).masked_fill(~self.under(labels), -torch.inf).softmax(dim=1)

    def answer(self, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the paths, and the probability of each class on them, both `[n, levels]`."""
        paths, probs = self(log_probs)
        confidence = torch.cat([level.gather(1, paths[:, at, None]) for at, level in enumerate(probs)], dim=1)
        return paths, confidence.clamp(max=1)
