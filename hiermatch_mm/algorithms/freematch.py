"""FreeMatch (Wang et al., 2023)."""

import torch
from torch import Tensor, nn

from hiermatch_mm.algorithms.base import Algorithm, Network, Terms
from hiermatch_mm.algorithms.pseudo_labels import PseudoLabeller, likeliest
from hiermatch_mm.algorithms.running import RunningMean
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, ViewBatch


@MODELS.register_module()
class FreeMatch(Algorithm):
    """FixMatch with a threshold per class that follows the model, and a fairness term of weight `lambda_f`.

    A class's threshold is the running mean confidence, times its running mean probability
    over the largest class's.
    """

    unlabelled_views = ("weak", "strong")

    def __init__(
        self,
        hierarchy: Hierarchy,
        lambda_u: float = 1.0,
        lambda_f: float = 0.01,
        restrict: bool = False,
        align: bool = False,
        momentum: float = 0.99,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(hierarchy)
        self.lambda_f = lambda_f
        self.labeller = PseudoLabeller(hierarchy, lambda_u, restrict, align, momentum, label_smoothing)
        self.running = nn.ModuleList(RunningMean(1 + 2 * size, momentum) for size in hierarchy.sizes)

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        probs, weights = self.labeller(network, batch.unlabelled), batch.unlabelled.weights
        confidence, targets = likeliest(probs)
        thresholds, expected = [], []
        for at, (level, running) in enumerate(zip(probs, self.running, strict=True)):
            means = running(torch.cat([confidence[:, at, None], level, _winners(level)], dim=1), weights[:, at])
            mean_prob, mean_wins = means[1:].chunk(2)
            thresholds.append((means[0] * mean_prob / mean_prob.max().clamp(min=1e-12))[targets[:, at]])
            expected.append(_per_win(mean_prob, mean_wins))
        passed = confidence >= torch.stack(thresholds, dim=1)

        terms, on_strong = self.labeller.terms(network, batch, confidence, targets, passed)
        fairness = []
        for level, weight, wanted in zip(on_strong, (weights * passed).T, expected, strict=True):
            found = _per_win(weight @ level.exp(), weight @ _winners(level))
            fairness.append((wanted * torch.where(found > 0, found, 1).log()).sum())
        return terms | {"loss_fair": self.lambda_f * torch.stack(fairness)}


def _winners(scores: Tensor) -> Tensor:
    return torch.zeros_like(scores).scatter_(1, scores.argmax(dim=1, keepdim=True), 1)


def _per_win(probs: Tensor, wins: Tensor) -> Tensor:
    """Each class's probability over its share of the pseudo-labels, summing to 1. Classes never predicted get 0."""
    ratio = probs * (wins > 1e-8) / wins.clamp(min=1e-8)
    return ratio / ratio.sum().clamp(min=1e-12)
