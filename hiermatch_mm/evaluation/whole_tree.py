"""A model's scores on a dataset's whole tree, whichever of its levels the model was trained on."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.evaluation.decode import Decoder
from hiermatch_mm.evaluation.folds import Classify, Features, predict
from hiermatch_mm.evaluation.scores import Scores
from hiermatch_mm.evaluation.tree_scores import TreeScores
from hiermatch_mm.structures import Hierarchy, LabelTable

Decoding = Literal["likeliest", "top_down", "least_risk"]


class WholeTreeScores:
    """`Scores` and `TreeScores` together. The model's own `hierarchy` is some of the finest levels of the `tree`."""

    def __init__(self, tree: Hierarchy, hierarchy: Hierarchy, decoding: Decoding) -> None:
        self._accuracy, self._on_tree, self._decoding = Scores(tree), TreeScores(tree, hierarchy.depth), decoding
        self._own = Decoder(hierarchy, decoding == "top_down")

    @property
    def sums(self) -> list[Tensor]:
        """What ranks must add up, in place."""
        return [*self._accuracy.counts, self._accuracy.distance, *self._on_tree.sums.values()]

    def add(self, log_probs: Tensor, labels: Tensor, heads: Sequence[Tensor] = ()) -> None:
        """`labels` are on the whole tree. A model without `heads` for its levels adds up its finest probabilities."""
        log_probs = ranking = log_probs.float().cpu()
        paths, marginals = self._own(log_probs)
        predicted = paths[:, -1]
        if self._decoding == "least_risk":
            ranking = -self._accuracy.decoder.risks(log_probs)
            predicted = ranking.argmax(dim=1)
        self._accuracy.add(log_probs, labels, predicted)
        coarser = [head.cpu() for head in heads or marginals][:-1]
        self._on_tree.add([*coarser, log_probs], predicted, ranking, labels[:, -1])

    def result(self, with_curve: bool = False) -> dict[str, Any]:
        return self._accuracy.result() | self._on_tree.result(with_curve)


def score(
    classify: Classify, features: Features, labels: LabelTable, hierarchy: Hierarchy, top_down: bool
) -> dict[str, Any]:
    """Return every metric for these images. `labels` are on the whole tree, and `hierarchy` is the model's."""
    scores = WholeTreeScores(labels.hierarchy, hierarchy, "top_down" if top_down else "likeliest")
    for some, log_probs in predict(classify, features, np.arange(len(labels))):
        scores.add(log_probs, torch.from_numpy(labels.values[some]))
    return scores.result(with_curve=True)
