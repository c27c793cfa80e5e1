"""The logit-adjusted loss of Menon et al. (2021), for long tails."""

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.errors import require
from hiermatch_mm.models.losses.base import Loss
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, LabelTable


@MODELS.register_module()
class LogitAdjusted(Loss):
    """The cross-entropy after adding `tau * log(the class's labels)` to the logits of each level.

    So the network itself learns probabilities for even classes. A class without a label counts as having one.

    Args:
        tau: With 1, the loss aims at the best mean per-class accuracy. With 0, it is the cross-entropy.
    """

    log_counts: Tensor

    def __init__(self, hierarchy: Hierarchy, tau: float = 1.0) -> None:
        super().__init__(hierarchy)
        require(tau >= 0, f"LogitAdjusted's tau cannot be negative, got {tau}.")
        self.tau = tau
        self.register_buffer("log_counts", torch.zeros(sum(hierarchy.sizes)), persistent=False)

    def prepare(self, labels: LabelTable) -> None:
        counts = torch.from_numpy(np.concatenate(labels.per_class())).float()
        self.log_counts[-len(counts) :].copy_(counts.clamp(min=1).log())

    def costs(self, log_probs: Tensor, level: int) -> Tensor:
        return -(log_probs + self.tau * self.log_counts.split(self.hierarchy.sizes)[level]).log_softmax(dim=1)
