"""A head with what its training images say about the classes."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike

from hiermatch_mm.estimators.answers import Reader
from hiermatch_mm.estimators.head import MOST_UNSEEN, Evidence
from hiermatch_mm.estimators.linear import LinearHead
from hiermatch_mm.estimators.novelty import NoveltyDetector
from hiermatch_mm.estimators.projection import Projection
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import Classify, predict
from hiermatch_mm.structures import UNKNOWN, LabelTable

_PSEUDO_LABELLED = 20_000


@dataclass(frozen=True)
class FittedModel:
    """All of a model that works on features.

    Attributes:
        classes: Each training image's finest label or pseudo-label. Of very many images, only a sample get the latter.
    """

    classify: Classify
    labels: LabelTable
    classes: np.ndarray
    reader: Reader

    @classmethod
    def of(
        cls, classify: Classify, projection: Projection, train: Examples, seed: int, outliers: ArrayLike = ()
    ) -> "FittedModel":
        """The novelty detector works in the space of that projection. The `outliers` get no pseudo-label."""
        labels, rng = train.labels, np.random.default_rng(seed)
        decoder, classes = Decoder(labels.hierarchy, top_down=True), labels.values[:, -1].copy()
        others = np.sort(rng.permutation(np.setdiff1d(labels.unlabelled(-1), outliers))[:_PSEUDO_LABELLED])
        for some, log_probs in predict(classify, train.features, others):
            given = torch.from_numpy(labels.values[others[some]])
            classes[others[some]] = decoder.within(log_probs, given).argmax(dim=1)
        detector = NoveltyDetector.fit(train.features, labels, classes, projection, rng)
        return cls(classify, labels, classes, Reader(decoder, labels.per_class(), detector))

    @classmethod
    def of_head(cls, head: LinearHead, evidence: Evidence, train: Examples, seed: int) -> "FittedModel":
        outliers = evidence.outliers if evidence.unseen < MOST_UNSEEN else ()
        return cls.of(head, head.projection.undamped(), train, seed, outliers)

    def class_sizes(self, indices: np.ndarray) -> np.ndarray:
        """Estimate how many of these training images each finest class has."""
        classes, is_pseudo = self.classes[indices], self.labels.values[indices, -1] == UNKNOWN
        known = classes != UNKNOWN
        weights = np.where(is_pseudo, is_pseudo.sum() / max((is_pseudo & known).sum(), 1), 1)
        return np.bincount(classes[known], weights[known], self.labels.hierarchy.sizes[-1])
