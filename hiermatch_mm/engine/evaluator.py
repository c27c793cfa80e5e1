"""Lets metrics that take one sample at a time, such as mmpretrain's, run beside ours."""

from collections.abc import Sequence
from typing import Any

from mmengine.dist import all_gather_object, get_rank, get_world_size
from mmengine.evaluator import BaseMetric, Evaluator
from torch import Tensor

from hiermatch_mm.datasets import ImageSet
from hiermatch_mm.engine.metric import HierarchicalAccuracy
from hiermatch_mm.errors import require
from hiermatch_mm.registry import EVALUATOR
from hiermatch_mm.structures import UNKNOWN, Batch

DataSample = dict[str, Any]


def as_samples(log_probs: Tensor, labels: Tensor, indices: Sequence[int]) -> list[DataSample]:
    """Turn finest log-probabilities and labels `[n, levels]` into dicts with mmpretrain's keys."""
    rows = zip(indices, log_probs.float().cpu().exp(), labels.cpu(), strict=True)
    return [
        {
            "sample_idx": at,
            "pred_score": probs.clone(),
            "pred_label": probs.argmax()[None],
            "gt_label": label[-1:].clone(),
        }
        for at, probs, label in rows
    ]


def describe_samples(samples: Sequence[DataSample], images: ImageSet) -> list[DataSample]:
    """Put samples in order, and add the predicted class's names and, for a file, its path."""
    described = []
    for sample in sorted(samples, key=lambda sample: sample["sample_idx"]):
        picture = images.images.picture(int(images.indices[sample["sample_idx"]]))
        names = list(images.hierarchy.paths[-1][int(sample["pred_label"])])
        described.append(sample | {"pred_classes": names} | ({"img_path": picture} if isinstance(picture, str) else {}))
    return described


@EVALUATOR.register_module()
class BatchEvaluator(Evaluator):
    """Gives `HierarchicalAccuracy` whole batches, and other metrics the images that have a finest label.

    Attributes:
        samples: If this is set to a list, every image's sample is added to it.
    """

    samples: list[DataSample] | None = None

    def process(self, data_samples: Sequence[Tensor], data_batch: Batch) -> None:
        samples = None
        if self.samples is not None or not all(isinstance(metric, HierarchicalAccuracy) for metric in self.metrics):
            samples = as_samples(data_samples[-1], data_batch.labels, data_batch.plan.indices.tolist())
        if self.samples is not None and samples:
            self.samples += samples
        for metric in self.metrics:
            if isinstance(metric, HierarchicalAccuracy):
                metric.process(data_batch, data_samples)
            else:
                metric.process(data_batch, [sample for sample in samples or () if sample["gt_label"] != UNKNOWN])

    def evaluate(self, size: int) -> dict[str, Any]:
        metrics: dict[str, Any] = {}
        for metric in self.metrics:
            found = metric.evaluate(size) if isinstance(metric, HierarchicalAccuracy) else _evaluate(metric)
            require(
                not found.keys() & metrics.keys(), f"Two metrics are named {sorted(found.keys() & metrics.keys())}."
            )
            metrics |= found
        return metrics


def _evaluate(metric: BaseMetric) -> dict[str, Any]:
    """mmengine expects each rank to have every n-th result, padded to one length, as its own sampler deals them."""
    if (ranks := get_world_size()) == 1:
        return metric.evaluate(len(metric.results))
    results = [result for part in all_gather_object(metric.results) for result in part]
    metric.results[:] = (results + results[:1] * (-len(results) % ranks))[get_rank() :: ranks]
    return metric.evaluate(len(results))
