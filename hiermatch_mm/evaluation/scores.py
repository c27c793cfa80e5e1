"""Accuracy at every level, kept as counts that can be added across batches and ranks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.evaluation.decode import Decoder
from hiermatch_mm.structures import UNKNOWN, Hierarchy


class Scores:
    """Scores each level on the images that are labelled at that level.

    Attributes:
        counts: Per level, `[3, classes]`: each class's images, top-1 hits and top-5 hits.
    """

    def __init__(self, hierarchy: Hierarchy, top_down: bool = False) -> None:
        self.hierarchy = hierarchy
        self.decoder = Decoder(hierarchy, top_down)
        self.counts = [torch.zeros(3, classes, dtype=torch.int64) for classes in hierarchy.sizes]
        self.distance = torch.zeros((), dtype=torch.int64)

    def add(self, log_probs: Tensor, labels: Tensor, predicted: Tensor | None = None) -> None:
        """Count finest-level log-probabilities `[n, classes]` against labels `[n, levels]`.

        `predicted` `[n]` takes the place of the decoder's finest classes.
        """
        labels = labels.cpu()
        paths, probs = self.decoder(log_probs.float().cpu())
        paths = paths if predicted is None else self.decoder.lineages[predicted]
        for level, counts in enumerate(self.counts):
            known = labels[:, level] != UNKNOWN
            truth, answer = labels[known, level], paths[known, level]
            ranking = probs[level][known].scatter(1, answer[:, None], 2.0)  # the answer ranks first
            in_top5 = (ranking.topk(min(5, ranking.shape[1])).indices == truth[:, None]).any(dim=1)
            in_top5 &= ranking.gather(1, truth[:, None])[:, 0] > 0  # not a class that the model lacks
            counts.index_add_(1, truth, torch.stack([torch.ones_like(in_top5), answer == truth, in_top5]).long())
        self.distance += (paths != labels)[labels[:, -1] != UNKNOWN].sum()

    def by_level(self, class_weights: Sequence[np.ndarray] | None = None) -> dict[str, dict[str, float]]:
        """Return percentages for each level that some label really reaches. Images may be weighted by class.

        `tree_distance` is the mean number of levels from a finest-level mistake up to the lowest
        ancestor that it shares with the truth: 1 for siblings.
        """
        found: dict[str, dict[str, float]] = {}
        for at, (level, real) in enumerate(zip(self.hierarchy.levels, self.hierarchy.real_classes(), strict=True)):
            if (counts := self.counts[at].numpy())[0, real].any():
                images, top1, top5 = counts[:, counts[0] > 0]
                weights = class_weights[at][counts[0] > 0] if class_weights else np.ones(len(images))
                found[level] = {
                    "top1": float(100 * (weights @ top1) / (weights @ images)),
                    "top5": float(100 * (weights @ top5) / (weights @ images)),
                    "mean_class": 100 * float((top1 / images).mean()),
                    "images": int(images.sum()),
                }
                if at == self.hierarchy.depth - 1:
                    found[level]["tree_distance"] = int(self.distance) / max(int((images - top1).sum()), 1)
        return found

    def result(self) -> dict[str, float]:
        """Return each level's scores as `<level>/<name>`. If any label ends its branch, the deepest level's
        are there without a prefix too."""
        found = self.by_level()
        deepest = [*found.values()][-1] if self.counts[-1].any() else {}
        by_level = {f"{level}/{name}": value for level, scores in found.items() for name, value in scores.items()}
        return deepest | {name: value for name, value in by_level.items() if not name.endswith("/tree_distance")}
