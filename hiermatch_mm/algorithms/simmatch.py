"""SimMatch (Zheng et al., 2022)."""

import torch
from torch import Tensor, nn

from hiermatch_mm.algorithms.base import Algorithm, Network, PseudoLabels, Terms, weighted_mean
from hiermatch_mm.algorithms.memory import MemoryBank
from hiermatch_mm.algorithms.pseudo_labels import PseudoLabeller, likeliest
from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import UNKNOWN, Hierarchy, ViewBatch


@MODELS.register_module()
class SimMatch(Algorithm):
    """Trains a strong view on the weak view's probabilities, and on its similarities to the labelled images.

    Each corrects the other. At each level, the similarities are to the images that are labelled there.

    Args:
        temperature: Of the similarities.
        smoothing: The share of a class target that comes from the similarities.
        lambda_in: The weight of their loss.
        width: Of the projected embeddings. `MemoryBank` describes its own settings.
    """

    unlabelled_views = ("weak", "strong")

    def __init__(
        self,
        hierarchy: Hierarchy,
        num_features: int,
        threshold: float = 0.95,
        temperature: float = 0.1,
        smoothing: float = 0.1,
        lambda_u: float = 1.0,
        lambda_in: float = 1.0,
        width: int = 128,
        memory_size: int = 16384,
        memory_momentum: float = 0.7,
        restrict: bool = False,
        align: bool = True,
        momentum: float = 0.99,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(hierarchy)
        require(
            temperature > 0 and 0 <= smoothing <= 1, "SimMatch needs a temperature above 0 and a smoothing up to 1."
        )
        self.threshold, self.temperature, self.smoothing, self.lambda_in = threshold, temperature, smoothing, lambda_in
        self.labeller = PseudoLabeller(hierarchy, lambda_u, restrict, align, momentum, label_smoothing)
        self.memory = MemoryBank(memory_size, width, memory_momentum)
        self.projector = nn.Sequential(nn.Linear(num_features, num_features), nn.ReLU(), nn.Linear(num_features, width))

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        labelled, rows, count = batch.labelled, batch.unlabelled, len(batch.labelled)
        features, levels = network.with_features(torch.cat([labelled.views[0], rows.views[1]]))
        embeddings = nn.functional.normalize(self.projector(features))
        self.memory.update(labelled.indices, embeddings[:count])
        smoothing = self.labeller.label_smoothing
        supervised = self.label_loss([level[:count] for level in levels], labelled.labels, labelled.weights, smoothing)
        if not len(rows):
            return {"loss_sup": supervised}

        memory = self.memory.embeddings.T / self.temperature
        with torch.no_grad():
            features, on_weak = network.with_features(rows.views[0])
            weak = nn.functional.normalize(self.projector(features)) @ memory
        strong, seen = embeddings[count:] @ memory, memory.any(dim=0)
        targets, by_class, by_image = [], [], []
        for at, probs in enumerate(self.labeller.refine(on_weak, rows)):
            classes, known = self.memory.labels[:, at].clamp(min=0), seen & (self.memory.labels[:, at] != UNKNOWN)
            similar = _log_softmax_among(weak, known).exp() * known
            targets.append(probs.lerp(torch.zeros_like(probs).index_add_(1, classes, similar), self.smoothing))
            by_class.append(-(targets[-1] * levels[at][count:]).sum(dim=1))
            similar = nn.functional.normalize(similar * probs[:, classes], p=1)
            by_image.append(-(similar * _log_softmax_among(strong, known)).sum(dim=1))
        confidence, classes = likeliest(targets)
        mask = confidence >= self.threshold
        return {
            "loss_sup": supervised,
            "loss_unsup": self.labeller.lambda_u * (torch.stack(by_class, dim=1) * mask * rows.weights).sum(dim=0),
            "loss_in": self.lambda_in * (torch.stack(by_image, dim=1) * rows.weights).sum(dim=0),
            "pass_rate": weighted_mean(mask, rows.weights),
            "pseudo_labels": PseudoLabels(confidence, classes, mask),
        }


def _log_softmax_among(logits: Tensor, wanted: Tensor) -> Tensor:
    return logits.masked_fill(~wanted, -1e4).log_softmax(dim=1)
