"""Fits a linear head on frozen features, from labels of any level, unlabelled images and class names."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.datasets.split import spread_evenly
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.features.evidence import (
    MOST_FOR_NAMES,
    Evidence,
    likeliest_factor,
    names_seem_to_work,
    weigh_encoders,
    weigh_names,
)
from hiermatch_mm.features.linear import LinearHead, name_logits, unit_features
from hiermatch_mm.features.self_training import HeadSettings, self_train
from hiermatch_mm.structures import LabelTable

_CELLS = 2**27  # of the table of pseudo-labels, which bounds the memory
_JUDGED = 1000
_LABELS_THAT_HALVE = 10
_LABELS_THAT_SPEAK, _CLASSES_THAT_SPEAK = 4, 20


class RidgeHead:
    """Self-training with ridge regression, as docs/method.md describes. It uses no file and no global random state.

    Args:
        spans: Each encoder's columns of the features.
        names: As for `LinearHead`.
    """

    def __init__(
        self, spans: Sequence[slice], names: Tensor | None = None, settings: HeadSettings | None = None
    ) -> None:
        self.spans, self.settings = spans, settings or HeadSettings()
        self.names = names if names is not None and names.any() else None

    def classifier(self, features: Tensor, labels: LabelTable) -> LinearHead:
        return self.fit(features, labels)[0]

    @torch.no_grad()
    def fit(self, features: Tensor, labels: LabelTable) -> tuple[LinearHead, Evidence]:
        """Fit on features `[images, features]`, whose labels may be of any depth or absent."""
        classes = labels.hierarchy.sizes[-1]
        head = LinearHead(self.spans, classes)
        head.centre.copy_(_centre(features, labels))
        fine, others = labels.labelled(-1), _rows_to_pseudo_label(labels)
        rows = np.concatenate([others, fine])
        labels, inputs = labels.take(rows), unit_features(features[rows].sub_(head.centre), self.spans)
        seem_to_work = self.names is not None and names_seem_to_work(inputs, self.names, self.spans)
        shares = weigh_encoders(inputs, self.spans, labels)
        scales = shares.sqrt().repeat_interleave(torch.tensor([span.stop - span.start for span in self.spans]))
        # The more labels each class has, the less wholly unlabelled images count, or their mistakes would outvote them.
        unlabelled_weight = 1 / (1 + labels.counts[0] / (classes * _LABELS_THAT_HALVE))
        weights = torch.where(torch.from_numpy(labels.depths > 0), 1.0, unlabelled_weight)
        mean = weights @ inputs.mul_(scales) / weights.sum()
        inputs -= mean

        # The rows that are followed through the rounds: all without a finest label, and some with one.
        sample = len(others) + np.random.default_rng(0).permutation(len(fine))[:_JUDGED]
        followed = np.concatenate([np.arange(len(others)), sample])
        allowed = Decoder(labels.hierarchy).under(torch.from_numpy(labels.values[followed]))
        zero_shot = torch.zeros(len(followed), 1)
        judged = np.flatnonzero(labels.depths[followed])[-_JUDGED:]
        names_weight = 0.0
        if self.names is not None:
            zero_shot = name_logits(features[rows[followed]], self.names, self.spans)
            names_weight = _trust_in_names(zero_shot[judged], allowed[judged], labels, followed[judged], seem_to_work)
            head.names.copy_(self.names)
        given = torch.tensor(labels.values[len(others) :, -1])
        weight, bias, logits = self_train(
            inputs, weights, given, followed, torch.where(allowed, zero_shot * names_weight, -torch.inf), self.settings
        )

        # Names stand in for finest labels, and give way to them.
        names_left = names_weight * len(others) / len(rows)
        factor = 1.0  # on all logits, so that the probabilities suit the labels
        is_only = np.append(labels.per_class()[-1] == 1, False)[labels.values[followed[judged], -1]]
        if len(judged := judged[~is_only]):  # left out, a class's only label is always a miss
            logits = logits[judged] + names_left * zero_shot[judged]
            factor = likeliest_factor(logits, allowed[judged], np.linspace(0.3, 1.5, 7))
        head.weight.copy_(factor * scales[:, None] * weight)
        head.bias.copy_(factor * (bias - mean @ weight))
        head.names_weight.fill_(factor * names_left)
        return head, Evidence(shares.tolist(), None if self.names is None else names_weight, seem_to_work)


def _trust_in_names(logits: Tensor, allowed: Tensor, labels: LabelTable, rows: np.ndarray, seem_to_work: bool) -> float:
    """While classes lack labels, many labels of a few do not speak for the names of all."""
    if labels.per_class()[-1].all() or not len(rows):
        return weigh_names(logits, allowed)
    codes = np.unique(labels.codes()[rows], return_inverse=True)[1]
    kept = np.flatnonzero(spread_evenly(codes, np.random.default_rng(0))[0] < _LABELS_THAT_SPEAK)
    shown = min((codes.max() + 1) / min(labels.hierarchy.sizes[-1], _CLASSES_THAT_SPEAK), 1)
    return float(shown * weigh_names(logits[kept], allowed[kept]) + (1 - shown) * MOST_FOR_NAMES * seem_to_work)


def _centre(features: Tensor, labels: LabelTable) -> Tensor:
    """The mean of the classes' means. The mean of the images could lie inside one large class, and leave it noise."""
    fine, classes = labels.labelled(-1), labels.hierarchy.sizes[-1]
    sizes = labels.per_class()[-1]
    weights = np.full(len(labels), np.mean(sizes == 0) / len(labels))  # for the classes that have no label
    weights[fine] += 1 / (classes * sizes[labels.values[fine, -1]])
    return torch.from_numpy(weights).float() @ features


def _rows_to_pseudo_label(labels: LabelTable) -> np.ndarray:
    """Return the rows without a finest label. If they are too many, those with the deepest labels."""
    rows = np.random.default_rng(0).permutation(labels.unlabelled(-1))
    return np.sort(rows[np.argsort(-labels.depths[rows], kind="stable")][: _CELLS // labels.hierarchy.sizes[-1]])
