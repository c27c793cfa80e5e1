"""Training on the labels alone."""

from hiermatch_mm.algorithms.base import Algorithm, Network, Terms
from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, ViewBatch


@MODELS.register_module()
class Supervised(Algorithm):
    """The loss at every level where a label is known. `label_smoothing` is as for `PseudoLabeller`."""

    label_smoothing = 0.0  # for subclasses with a constructor of their own

    def __init__(self, hierarchy: Hierarchy, label_smoothing: float = 0.0) -> None:
        super().__init__(hierarchy)
        require(0 <= label_smoothing < 1, f"label_smoothing must be from 0 to below 1, not {label_smoothing}.")
        self.label_smoothing = label_smoothing

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        rows = batch.labelled
        return {"loss_sup": self.label_loss(network(rows.views[0]), rows.labels, rows.weights, self.label_smoothing)}
