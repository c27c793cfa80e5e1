"""FlexMatch (Zhang et al., 2021)."""

import torch
from torch import Tensor

from hiermatch_mm.algorithms.base import Algorithm, Network, Terms
from hiermatch_mm.algorithms.pseudo_labels import PseudoLabeller, likeliest
from hiermatch_mm.algorithms.running import from_all_ranks
from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import UNKNOWN, Hierarchy, LabelTable, ViewBatch

_UNUSED, _LABELLED = -1, -2


@MODELS.register_module()
class FlexMatch(Algorithm):
    """FixMatch with a lower threshold for each class that few images have been confidently given.

    With beta that number over the largest class's, or over the number of images that never passed
    `threshold` if that is larger, a class's threshold is `threshold` * beta / (2 - beta).

    Attributes:
        selected: `[images, levels]`: the class that each image last had at a confidence of `threshold`.
    """

    unlabelled_views = ("weak", "strong")
    selected: Tensor

    def __init__(
        self,
        hierarchy: Hierarchy,
        threshold: float = 0.95,
        lambda_u: float = 1.0,
        restrict: bool = False,
        align: bool = False,
        momentum: float = 0.99,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(hierarchy)
        require(0 <= threshold <= 1, f"FlexMatch's threshold must be from 0 to 1, not {threshold}.")
        self.threshold = threshold
        self.labeller = PseudoLabeller(hierarchy, lambda_u, restrict, align, momentum, label_smoothing)
        self.register_buffer("selected", torch.zeros(0, hierarchy.depth, dtype=torch.int64))

    def prepare(self, labels: LabelTable) -> None:
        self.selected = torch.where(torch.from_numpy(labels.values == UNKNOWN), _UNUSED, _LABELLED).to(self.selected)

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        rows = batch.unlabelled
        confidence, targets = likeliest(self.labeller(network, rows))
        thresholds = []
        for at, (selected, size) in enumerate(zip(self.selected.T, self.hierarchy.sizes, strict=True)):
            counts = selected.new_zeros(size + 2).index_add_(0, selected - _LABELLED, torch.ones_like(selected))
            beta = counts[2:] / counts[1:].max().clamp(min=1)
            thresholds.append((self.threshold * beta / (2 - beta))[targets[:, at]])

        sure = torch.where((confidence >= self.threshold) & (rows.weights > 0), targets, _UNUSED)
        images, sure = from_all_ranks(rows.indices), from_all_ranks(sure)
        # Of an image that is in the step twice, the higher class is kept on any device.
        sure = torch.full_like(self.selected, _UNUSED).scatter_reduce_(0, images[:, None].expand_as(sure), sure, "amax")
        self.selected.copy_(torch.where(sure >= 0, sure, self.selected))
        return self.labeller.terms(network, batch, confidence, targets, confidence >= torch.stack(thresholds, dim=1))[0]
