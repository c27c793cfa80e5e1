"""A head with what its training images say about the classes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hiermatch_mm.estimators.answers import USUAL_THRESHOLDS, Reader
from hiermatch_mm.estimators.head import MOST_UNSEEN, Evidence
from hiermatch_mm.estimators.linear import LinearHead
from hiermatch_mm.estimators.novelty import NoveltyDetector
from hiermatch_mm.estimators.projection import Projection
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import Classify, in_batches

_PSEUDO_LABELLED = 10_000


@dataclass(frozen=True)
class FittedModel:
    """All of a model that works on features."""

    classify: Classify
    reader: Reader

    @classmethod
    def of(
        cls, classify: Classify, projection: Projection, train: Examples, seed: int, outliers: ArrayLike = ()
    ) -> "FittedModel":
        """The novelty detector works in the space of that projection. The `outliers` get no pseudo-label."""
        labels, rng = train.labels, np.random.default_rng(seed)
        classes, others = labels.values[:, -1].copy(), np.setdiff1d(labels.unlabelled(-1), outliers)
        for indices, _, pseudo_labels in _pseudo_label(classify, train, others, rng):
            classes[indices] = pseudo_labels
        detector = NoveltyDetector.fit(train.features, labels, classes, projection, rng)
        return cls(classify, Reader(Decoder(labels.hierarchy, top_down=True), labels.per_class(), detector))

    @classmethod
    def of_head(cls, head: LinearHead, evidence: Evidence, train: Examples, seed: int) -> "FittedModel":
        outliers = evidence.outliers if evidence.unseen < MOST_UNSEEN else ()
        return cls.of(head, head.projection.undamped(), train, seed, outliers)

    def class_sizes(self, examples: Examples, seed: int) -> np.ndarray:
        """Estimate how many of these images each finest class has. Copies count once, and junk not at all."""
        assert self.reader.novelty_detector is not None
        examples = examples.take(np.unique(examples.provenance.contents, return_index=True)[1])
        labels, rng = examples.labels, np.random.default_rng(seed)
        others, sizes = labels.unlabelled(-1), labels.per_class()[-1].astype(float)
        stands_for = max(len(others) / _PSEUDO_LABELLED, 1)
        for indices, features, classes in _pseudo_label(self.classify, examples, others, rng):
            similarity = self.reader.novelty_detector(features, classes)[0].amax(dim=1).numpy()
            is_known = (labels.depths[indices] > 0) | (similarity >= USUAL_THRESHOLDS.familiar)
            np.add.at(sizes, classes.numpy()[is_known], stands_for)
        return sizes


def _pseudo_label(
    classify: Classify, examples: Examples, indices: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
    """Yield a sample of the indices in batches, with their features and likeliest classes within their labels."""
    decoder, sample = Decoder(examples.labels.hierarchy), np.sort(rng.permutation(indices)[:_PSEUDO_LABELLED])
    for some, features in in_batches(examples.features.__getitem__, sample):
        given = torch.from_numpy(examples.labels.values[sample[some]])
        yield sample[some], features, decoder.within(classify(features), given).argmax(dim=1)
