"""FixMatch (Sohn et al., 2020)."""

from hiermatch_mm.algorithms.base import Algorithm, Network, Terms
from hiermatch_mm.algorithms.pseudo_labels import PseudoLabeller, likeliest
from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, ViewBatch


@MODELS.register_module()
class FixMatch(Algorithm):
    """Trains a strong view on the weak view's class, where its probability reaches `threshold`.

    Rows under the threshold count as zero in the mean. With `skip_failed` their strong views
    bypass the network and its BatchNorm, but for a few that round the batch's size up. `PseudoLabeller`
    describes the other arguments.
    """

    unlabelled_views = ("weak", "strong")

    def __init__(
        self,
        hierarchy: Hierarchy,
        threshold: float = 0.95,
        lambda_u: float = 1.0,
        restrict: bool = False,
        align: bool = False,
        momentum: float = 0.99,
        label_smoothing: float = 0.0,
        skip_failed: bool = False,
    ) -> None:
        super().__init__(hierarchy)
        require(0 <= threshold <= 1, f"FixMatch's threshold must be from 0 to 1, not {threshold}.")
        self.threshold, self.skip_failed = threshold, skip_failed
        self.labeller = PseudoLabeller(hierarchy, lambda_u, restrict, align, momentum, label_smoothing)

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        confidence, targets = likeliest(self.labeller(network, batch.unlabelled))
        return self.labeller.terms(network, batch, confidence, targets, confidence >= self.threshold, self.skip_failed)[
            0
        ]
