"""`WholeTreeScores` as an mmengine metric."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.evaluator import BaseMetric
from torch import Tensor

from hiermatch_mm.evaluation.whole_tree import Decoding, WholeTreeScores
from hiermatch_mm.registry import METRICS
from hiermatch_mm.structures import Batch


@METRICS.register_module()
class HierarchicalAccuracy(BaseMetric):
    """Accuracy at each level of the dataset's whole tree, and the metrics of docs/configs.md on that tree.

    Args:
        decoding: How a finest class is chosen. By default it is the likeliest, or for the checkpoint of a finished
            model, as `predict` chooses it.
        curve: Return the points of the correct-against-specific curve, as well as its area.
        prefix: Put before each name, so that several of these can be listed.
    """

    default_prefix = ""

    def __init__(self, decoding: Decoding | None = None, curve: bool = False, prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self.decoding, self.curve, self.top_down = decoding, curve, False

    @cached_property
    def scores(self) -> WholeTreeScores:
        tree, hierarchy = self.dataset_meta["whole_labels"].hierarchy, self.dataset_meta["hierarchy"]
        return WholeTreeScores(tree, hierarchy, self.decoding or ("top_down" if self.top_down else "likeliest"))

    def process(self, data_batch: Batch, data_samples: Sequence[Tensor]) -> None:
        """Count one batch. `data_samples` holds the log-probabilities of each level."""
        labels = self.dataset_meta["whole_labels"].values[data_batch.plan.indices]
        self.scores.add(data_samples[-1], torch.from_numpy(labels), data_samples)

    def compute_metrics(self, results: list[object]) -> dict[str, Any]:
        return self.scores.result(self.curve)

    def evaluate(self, size: int) -> dict[str, Any]:
        # Adding up sums needs neither equal shares per rank nor a file system in common.
        for total in self.scores.sums:
            all_reduce(total)
        metrics = self.compute_metrics([])
        del self.scores
        return {f"{self.prefix}/{name}" if self.prefix else name: value for name, value in metrics.items()}
