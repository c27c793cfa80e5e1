"""Fits a linear head on frozen features, from labels of any level, unlabelled images and class names."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.datasets.split import spread_evenly
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.features.class_means import ClassMeans
from hiermatch_mm.features.evidence import (
    MOST_FOR_NAMES,
    Evidence,
    likeliest_factor,
    names_seem_to_work,
    weigh_encoders,
    weigh_names,
)
from hiermatch_mm.features.linear import LinearHead, column_scales, name_logits, unit_features
from hiermatch_mm.features.on_disk import Features
from hiermatch_mm.features.self_training import HeadSettings, self_train
from hiermatch_mm.structures import LabelTable

_MOST_IMAGES, _MOST_CELLS = 60_000, 2**23
_JUDGED, _SAMPLE = 1000, 3000
_LABELS_THAT_HALVE, _LABELS_THAT_SUFFICE = 10, 8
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
        self._is_large = False

    def as_for(self, labels: LabelTable) -> "RidgeHead":
        """Return a head that fits any part of these images by the method that it would take for them all."""
        head = copy.copy(self)
        head._is_large = is_large(labels)
        return head

    def classifier(self, features: Features, labels: LabelTable) -> LinearHead:
        return self.fit(features, labels)[0]

    @torch.no_grad()
    def fit(self, features: Features, labels: LabelTable) -> tuple[LinearHead, Evidence]:
        """Fit on features `[images, features]`, whose labels may be of any depth or absent."""
        if self._is_large or is_large(labels):
            return self._fit_large(features, labels)
        classes = labels.hierarchy.sizes[-1]
        head = LinearHead(self.spans, classes)
        head.centre.copy_(_centre(features, labels))
        fine, others = labels.labelled(-1), labels.unlabelled(-1)
        rows = np.concatenate([others, fine])
        labels, inputs = labels.take(rows), unit_features(features[rows].sub_(head.centre), self.spans)
        seem_to_work = self.names is not None and names_seem_to_work(inputs, self.names, self.spans)
        shares = weigh_encoders(inputs, self.spans, labels)
        scales = column_scales(shares, self.spans)
        weights = _weights(labels)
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

        names_left = names_weight * _room_for_names(labels)
        factor = 1.0  # on all logits, so that the probabilities suit the labels
        is_only = np.append(labels.per_class()[-1] == 1, False)[labels.values[followed[judged], -1]]
        if len(judged := judged[~is_only]):  # left out, a class's only label is always a miss
            logits = logits[judged] + names_left * zero_shot[judged]
            factor = likeliest_factor(logits, allowed[judged], np.linspace(0.3, 1.5, 7))
        head.weight.copy_(factor * scales[:, None] * weight)
        head.bias.copy_(factor * (bias - mean @ weight))
        head.names_weight.fill_(factor * names_left)
        return head, Evidence(shares.tolist(), None if self.names is None else names_weight, seem_to_work)

    def _fit_large(self, features: Features, labels: LabelTable) -> tuple[LinearHead, Evidence]:
        """The encoders and the names are judged on a sample, of whole classes so that its images have neighbours."""
        head, rng = LinearHead(self.spans, labels.hierarchy.sizes[-1]), np.random.default_rng(0)
        head.centre.copy_(_centre(features, labels))
        labelled, codes = labels.labelled(0), np.unique(labels.codes(), return_inverse=True)[1]
        turns = rng.permutation(codes.max() + 1)[codes[labelled]] + len(codes) * (
            spread_evenly(codes, rng)[0][labelled] // 30
        )
        rows = np.union1d(labelled[np.argsort(turns, kind="stable")[:_SAMPLE]], rng.permutation(len(labels))[:_JUDGED])
        some, units = labels.take(rows), unit_features(features[rows] - head.centre, self.spans)
        shares = weigh_encoders(units, self.spans, some)
        scales, names_weight, seem_to_work = column_scales(shares, self.spans), 0.0, False
        if self.names is not None:
            head.names.copy_(self.names)
            judged = rng.permutation(labelled)[:_JUDGED]
            allowed = Decoder(labels.hierarchy).under(torch.from_numpy(labels.values[judged]))
            seem_to_work = names_seem_to_work(units, self.names, self.spans)
            zero_shot = name_logits(features[judged], self.names, self.spans)
            names_weight = _trust_in_names(zero_shot, allowed, labels, judged, seem_to_work)

        def inputs(rows: np.ndarray) -> Tensor:
            return unit_features(features[rows].sub_(head.centre), self.spans).mul_(scales)

        def by_names(rows: np.ndarray) -> Tensor:
            return name_logits(features[rows], head.names, self.spans).mul_(names_weight)

        weight, bias = ClassMeans(inputs, by_names if names_weight else None, labels, _weights(labels)).fit()
        head.weight.copy_(scales[:, None] * weight)
        head.bias.copy_(bias)
        head.names_weight.fill_(names_weight * _room_for_names(labels))
        return head, Evidence(shares.tolist(), None if self.names is None else names_weight, seem_to_work)


def is_large(labels: LabelTable) -> bool:
    """Whether self-training would take too long. It goes through a table of images by classes 40 times."""
    return len(labels) > _MOST_IMAGES or len(labels) * labels.hierarchy.sizes[-1] > _MOST_CELLS


def _weights(labels: LabelTable) -> Tensor:
    """The more labels each class has, the less wholly unlabelled images count, or their mistakes would outvote them."""
    unlabelled = 1 / (1 + labels.counts[0] / (labels.hierarchy.sizes[-1] * _LABELS_THAT_HALVE))
    return torch.where(torch.from_numpy(labels.depths > 0), 1.0, unlabelled)


def _room_for_names(labels: LabelTable) -> float:
    """Names stand in for finest labels, and give way once all images have one and each class has several."""
    return 1 - labels.counts[-1] / max(len(labels), _LABELS_THAT_SUFFICE * labels.hierarchy.sizes[-1])


def _trust_in_names(logits: Tensor, allowed: Tensor, labels: LabelTable, rows: np.ndarray, seem_to_work: bool) -> float:
    """While classes lack labels, many labels of a few do not speak for the names of all."""
    if labels.per_class()[-1].all() or not len(rows):
        return weigh_names(logits, allowed)
    codes = np.unique(labels.codes()[rows], return_inverse=True)[1]
    kept = np.flatnonzero(spread_evenly(codes, np.random.default_rng(0))[0] < _LABELS_THAT_SPEAK)
    shown = min((codes.max() + 1) / min(labels.hierarchy.sizes[-1], _CLASSES_THAT_SPEAK), 1)
    return float(shown * weigh_names(logits[kept], allowed[kept]) + (1 - shown) * MOST_FOR_NAMES * seem_to_work)


def _centre(features: Features, labels: LabelTable) -> Tensor:
    """The mean of the classes' means. The mean of the images could lie inside one large class, and leave it noise."""
    fine, classes = labels.labelled(-1), labels.hierarchy.sizes[-1]
    sizes = labels.per_class()[-1]
    weights = np.full(len(labels), np.mean(sizes == 0) / len(labels))  # for the classes that have no label
    weights[fine] += 1 / (classes * sizes[labels.values[fine, -1]])
    if isinstance(features, Tensor):
        return torch.from_numpy(weights).float() @ features
    chunks = np.array_split(np.flatnonzero(weights), len(weights) // 8192 + 1)
    return torch.stack([torch.from_numpy(weights[rows]).float() @ features[rows] for rows in chunks]).sum(dim=0)
