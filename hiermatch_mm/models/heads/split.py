"""The paper's head."""

from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy


@MODELS.register_module()
class SplitHead(nn.Module):
    """Gives each level an equal part of the features, and the remainder to the finest.

    A level's classifier reads its own part, and all finer parts with their gradients stopped
    (equation 2). With one level, this is a plain linear classifier.
    """

    def __init__(self, in_features: int, hierarchy: Hierarchy) -> None:
        super().__init__()
        depth = hierarchy.depth
        require(in_features >= depth, f"{in_features} features cannot be split among {depth} levels.")
        part = in_features // depth
        self.parts = (part,) * (depth - 1) + (in_features - part * (depth - 1),)
        self.spans = tuple(pairwise((0, *accumulate(self.parts))))
        self.classifiers = nn.ModuleList(
            nn.Linear(in_features - start, classes)
            for (start, _), classes in zip(self.spans, hierarchy.sizes, strict=True)
        )

    def forward(self, features: Tensor) -> list[Tensor]:
        stopped = features.detach()
        return [
            classifier(torch.cat([features[:, start:end], stopped[:, end:]], dim=1)).log_softmax(dim=1)
            for classifier, (start, end) in zip(self.classifiers, self.spans, strict=True)
        ]
