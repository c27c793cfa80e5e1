"""Training on the labels alone."""

from hiermatch_mm.algorithms.base import Algorithm, Network, Terms, cross_entropy
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import ViewBatch


@MODELS.register_module()
class Supervised(Algorithm):
    """Cross-entropy at every level where a label is known."""

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        rows = batch.labelled
        return {"loss_sup": cross_entropy(network(rows.views[0]), rows.labels, rows.weights)}
