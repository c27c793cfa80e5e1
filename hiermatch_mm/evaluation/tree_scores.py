"""The field's metrics on a class tree, kept as sums that can be added across batches and ranks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.evaluation.decode import Decoder
from hiermatch_mm.structures import UNKNOWN, Hierarchy

TOP_K = (1, 5, 20)
# A trained network's probabilities crowd towards 1, so these are even in their logits. At 1 it gives no answer.
_THRESHOLDS = torch.cat([torch.zeros(1), torch.linspace(-5, 10, 61).sigmoid(), torch.ones(1)])


class TreeScores:
    """Scores the images that have a finest label. docs/configs.md defines each metric.

    Args:
        depth: How many of the tree's finest levels the model has.

    Attributes:
        sums: Each metric's total over the images so far.
    """

    def __init__(self, hierarchy: Hierarchy, depth: int) -> None:
        self._levels = hierarchy.levels[-depth:]
        self._decoder, lineages = Decoder(hierarchy), hierarchy.lineages()
        self._lengths = torch.from_numpy(hierarchy.depth - hierarchy.carried_levels())
        leaves_under = np.stack([np.bincount(ancestors)[ancestors] for ancestors in lineages.T], axis=1)
        specificity = 1 - np.log(leaves_under) / np.log(max(len(lineages), 2))
        specificity = np.round(specificity * 2**28) / 2**28  # so that its sums are exact in any order
        self._specificity = torch.from_numpy(np.pad(specificity, ((0, 0), (1, 0))))  # the root's comes first
        sizes = {
            "own_head": depth,
            "distance": len(TOP_K),
            "correct": len(_THRESHOLDS),
            "specificity": len(_THRESHOLDS),
        }
        names = ("images", "shared", "lengths", "full_path", "inconsistent", *sizes)
        self.sums = {name: torch.zeros(sizes.get(name, ()), dtype=torch.float64) for name in names}

    def add(self, heads: Sequence[Tensor], predicted: Tensor, ranking: Tensor, truth: Tensor) -> None:
        """Count a batch.

        Args:
            heads: The log-probabilities `[n, classes]` of each of the model's levels, which are the tree's finest.
            predicted: `[n]`: the finest class that the model gives.
            ranking: `[n, finest classes]`, which is higher for those that it would give next.
            truth: `[n]`: the finest label, or -1.
        """
        known, lineages = truth != UNKNOWN, self._decoder.lineages
        heads, predicted, truth = [head[known] for head in heads], predicted[known], truth[known]
        agrees = lineages[predicted] == lineages[truth]
        found = {
            "images": torch.ones(len(truth)),
            "shared": torch.minimum(agrees.sum(dim=1), self._lengths[truth]),
            "lengths": self._lengths[predicted] + self._lengths[truth],
            "distance": self._distances(ranking[known].scatter(1, predicted[:, None], torch.inf), truth),
            **self._own_heads(heads, truth),
            **self._answers(heads[-1], predicted, agrees),
        }
        for name, values in found.items():
            self.sums[name] += values.sum(dim=0)

    def _distances(self, ranking: Tensor, truth: Tensor) -> Tensor:
        lineages, best = self._decoder.lineages, ranking.topk(min(max(TOP_K), ranking.shape[1])).indices
        distances = (lineages[best] != lineages[truth, None]).sum(dim=2).double()
        return torch.stack([distances[:, :count].sum(dim=1) for count in TOP_K], dim=1)

    def _own_heads(self, heads: Sequence[Tensor], truth: Tensor) -> dict[str, Tensor]:
        own, lineages = torch.stack([head.argmax(dim=1) for head in heads], dim=1), self._decoder.lineages
        is_right = own == lineages[truth, -len(heads) :]
        return {
            "own_head": is_right,
            "full_path": is_right.all(dim=1),
            "inconsistent": (own != lineages[own[:, -1], -len(heads) :]).any(dim=1),
        }

    def _answers(self, log_probs: Tensor, predicted: Tensor, agrees: Tensor) -> dict[str, Tensor]:
        """At each threshold, the answer is the prediction's deepest ancestor with a higher probability, or the root."""
        levels = zip(self._decoder.marginals(log_probs), self._decoder.lineages[predicted].T, strict=True)
        confidence = torch.cat([probs.gather(1, classes[:, None]) for probs, classes in levels], dim=1).clamp(max=1)
        depths = (confidence[:, :, None] > _THRESHOLDS).sum(dim=1)
        return {
            "correct": depths <= agrees.sum(dim=1, keepdim=True),
            "specificity": self._specificity[predicted].gather(1, depths),
        }

    def result(self, with_curve: bool = False) -> dict[str, Any]:
        if not self.sums["images"]:
            return {}
        means = {name: (total / self.sums["images"]).numpy() for name, total in self.sums.items()}
        correct, specificity = 100 * means["correct"][::-1], 100 * means["specificity"][::-1]
        area = np.diff(specificity) @ (correct[1:] + correct[:-1]) / 200
        distances = means["distance"] / np.minimum(TOP_K, len(self._lengths))  # whole sums add up alike in any order
        curve = {"specificity": specificity.round(2).tolist(), "correct": correct.round(2).tolist()}
        return {
            **{
                f"{level}/own_head": float(100 * hit)
                for level, hit in zip(self._levels, means["own_head"], strict=True)
            },
            "hierarchical_f1": float(200 * means["shared"] / means["lengths"]),
            "full_path": float(100 * means["full_path"]),
            "inconsistency": float(100 * means["inconsistent"]),
            **{f"tree_distance@{k}": float(mean) for k, mean in zip(TOP_K, distances, strict=True)},
            "correct_specific_area": float(area),
            **({"correct_specific_curve": curve} if with_curve else {}),
        }
