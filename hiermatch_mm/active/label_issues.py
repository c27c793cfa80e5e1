"""Which labels are probably wrong."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.estimators.head import HeadFitter
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import Classify, Features, Fold, out_of_fold, predict
from hiermatch_mm.progress import progress_bar
from hiermatch_mm.structures import UNKNOWN

_FOLDS = 5


@dataclass(frozen=True)
class LabelIssues:
    """For each image, at its label's own level: the label's probability, and its likeliest rival.

    `depth` is 0 for an image whose label was not tested.
    """

    depth: np.ndarray
    label_probability: np.ndarray
    rival: np.ndarray
    rival_probability: np.ndarray

    @classmethod
    def none(cls, size: int) -> "LabelIssues":
        return cls(np.zeros(size, dtype=np.int64), np.ones(size), np.zeros(size, dtype=np.int64), np.zeros(size))

    def add(self, classify: Classify, features: Features, fold: Fold) -> None:
        """Weigh a fold's labels against a head that never saw them."""
        decoder = Decoder(fold.labels.hierarchy)
        for some, log_probs in predict(classify, features, fold.indices):
            self._weigh(fold.indices[some], decoder(log_probs)[1], torch.from_numpy(fold.labels.values[some]))

    def _weigh(self, indices: np.ndarray, by_level: list[Tensor], labels: Tensor) -> None:
        self.depth[indices] = depths = (labels != UNKNOWN).sum(dim=1).numpy()
        for level, probs in enumerate(by_level):
            here = depths == level + 1
            probs, label = probs[here], labels[here, level, None]
            self.label_probability[indices[here]] = probs.gather(1, label)[:, 0]
            self.rival_probability[indices[here]], self.rival[indices[here]] = probs.scatter(1, label, 0).max(dim=1)

    @property
    def score(self) -> np.ndarray:
        """The log-odds of the rival against the label."""
        return np.log(self.rival_probability + 1e-30) - np.log(self.label_probability + 1e-30)


def find_label_issues(fitter: HeadFitter, examples: Examples) -> LabelIssues:
    """Weigh each label against out-of-fold predictions."""
    labels, groups, issues = examples.labels, examples.provenance.groups, LabelIssues.none(len(examples))

    def fit(kept: np.ndarray) -> Classify:
        return fitter.fit(examples.take(kept))[0]

    with progress_bar("Cross-validating", _FOLDS) as advance:
        for fold in out_of_fold(fit, labels, groups, labels.labelled(0), _FOLDS, fitter.seed):
            issues.add(fold.model, examples.features, fold)
            advance(1)
    return issues
