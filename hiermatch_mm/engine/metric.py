"""`Scores` as an mmengine metric."""

from collections.abc import Sequence

from mmengine.dist import all_reduce
from mmengine.evaluator import BaseMetric
from torch import Tensor

from hiermatch_mm.evaluation.scores import Scores
from hiermatch_mm.registry import METRICS
from hiermatch_mm.structures import Batch


@METRICS.register_module()
class HierarchicalAccuracy(BaseMetric):
    """Top-1, top-5 and mean per-class accuracy at each level, and the tree distance of mistakes."""

    default_prefix = ""

    def __init__(self) -> None:
        super().__init__()
        self._scores: Scores | None = None
        self.top_down = False

    @property
    def scores(self) -> Scores:
        if self._scores is None:
            self._scores = Scores(self.dataset_meta["hierarchy"], self.top_down)
        return self._scores

    def process(self, data_batch: Batch, data_samples: Sequence[Tensor]) -> None:
        """Count one batch. `data_samples` holds the log-probabilities of each level."""
        self.scores.add(data_samples[-1], data_batch.labels)

    def compute_metrics(self, results: list[object]) -> dict[str, float]:
        return self.scores.result()

    def evaluate(self, size: int) -> dict[str, float]:
        # Adding up counts needs neither equal shares per rank nor a file system in common.
        for counts in (*self.scores.counts, self.scores.distance):
            all_reduce(counts)
        metrics = self.compute_metrics([])
        self._scores = None
        return metrics
