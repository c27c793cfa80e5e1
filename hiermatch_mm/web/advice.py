"""What a head that was fitted on the labels so far makes of each photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from hiermatch_mm.datasets.split import first_of_each
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.folds import Classify, in_batches
from hiermatch_mm.evaluation.selection import choose_varied, need_for_label, within_label
from hiermatch_mm.features.evidence import MOST_FOR_NAMES
from hiermatch_mm.features.head import RidgeHead
from hiermatch_mm.features.linear import column_scales, unit_features
from hiermatch_mm.structures import LabelTable
from hiermatch_mm.web.kinship import with_unseen
from hiermatch_mm.web.session import NONE, Snapshot

_FITTED, _POOL, _QUEUE, _NEIGHBOURS = 5000, 2500, 60, 5
_DIRECTIONS, _DAMPING, _SMOOTHED, _EXPLORING = 256, 0.35, 10, 8.0

_HUMILITY = 0.55  # a head is too sure of photos whose pseudo-labels it was fitted on


@dataclass(frozen=True, eq=False)
class Advice:
    """Arrays have a row for each photo.

    Attributes:
        ready: Whether it had its features.
        classify: None while there is neither a label nor a class name to go by.
        guesses: The node of the likeliest finest class within its label, or else that label.
        confidence: `[photos, levels]`: the probability of that class's ancestors, and its own.
        need: How much a label for it would help.
        unseen: `[finest classes]`: whether it has no label.
        trust_in_names: From 0 to 1: how far the head can tell such classes by their names.
        centre: With `scales`, turns features into vectors whose dot products say how alike photos are.
    """

    snapshot: Snapshot
    features: Tensor
    ready: np.ndarray
    spans: Sequence[slice]
    classify: Classify | None
    guesses: np.ndarray
    confidence: np.ndarray
    need: np.ndarray
    unseen: np.ndarray
    trust_in_names: float
    centre: Tensor
    scales: Tensor

    def vectors(self, rows: np.ndarray) -> Tensor:
        return unit_features(self.features[rows] - self.centre, self.spans) * self.scales

    def queue(self, candidates: np.ndarray, covered: np.ndarray) -> list[int]:
        """Return the candidates to ask about first. Both arguments are masks."""
        rng = np.random.default_rng(self.snapshot.version)
        pool, done = (rng.permutation(np.flatnonzero(mask & self.ready))[:_POOL] for mask in (candidates, covered))
        vectors = normalize(self.vectors(np.concatenate([pool, done])) @ self._whitening)
        count = min(len(vectors) // (2 * max(len(self.unseen), 2)), _SMOOTHED)
        vectors = smoothed(vectors, count)[0] if count > 1 else vectors
        need = torch.from_numpy(self.need[pool])
        return pool[choose_varied(vectors[: len(pool)], need, vectors[len(pool) :], _QUEUE)].tolist()

    def probabilities(self, row: int, label: int) -> np.ndarray | None:
        """Return each node's probability for a photo, given that it lies under `label`."""
        if self.classify is None or not self.ready[row]:
            return None
        shape = self.snapshot.shape
        lineages, log_probs = shape.lineages[shape.leaves], _HUMILITY * self.classify(self.features[row : row + 1])[0]
        allowed = (lineages == label).any(axis=1)
        leaves = (
            log_probs.double().masked_fill(~torch.from_numpy(allowed), -torch.inf).softmax(dim=0).nan_to_num().numpy()
        )
        if shape.labels and self.trust_in_names < 1 and (unseen := allowed & self.unseen).any():
            by_kin = with_unseen(leaves, self._likeness(row), unseen, shape.labels.hierarchy.lineages())
            leaves = self.trust_in_names * leaves + (1 - self.trust_in_names) * by_kin
        return np.bincount(lineages.ravel() + 1, leaves.repeat(lineages.shape[1]), len(shape.lineages) + 1)[1:]

    @cached_property
    def landmarks(self) -> tuple[np.ndarray, Tensor]:
        """Some photos of each class and some others, as their finest classes or -1, and their vectors."""
        labels, rows = self.snapshot.shape.labels, np.flatnonzero(self.ready & self.snapshot.usable)
        if labels is None:
            rows = rows[:: len(rows) // _FITTED + 1]
            return np.full(len(rows), -1), self.vectors(rows)
        rows = sample_to_fit(labels := labels.take(self.snapshot.labels), rows)
        return labels.values[rows, -1], self.vectors(rows)

    @cached_property
    def _whitening(self) -> Tensor:
        """Projects onto the photos' main directions, and damps the strongest, which tell only coarse classes apart."""
        sample = self.landmarks[1][:: len(self.landmarks[1]) // _POOL + 1]
        variances, axes = (found[..., -_DIRECTIONS:] for found in torch.linalg.eigh(sample.T @ sample / len(sample)))
        return axes / (variances.clamp(min=0) + variances.mean() + 1e-6) ** _DAMPING

    def _likeness(self, row: int) -> np.ndarray:
        classes, vectors = self.landmarks
        cosines, nearest = (vectors @ self.vectors(np.array([row]))[0]).numpy(), np.full(len(self.unseen) + 1, -np.inf)
        np.maximum.at(nearest, classes, cosines)
        return nearest[:-1] / max(np.sort(cosines)[-_NEIGHBOURS - 1 : -1].mean(), 0.1)


@torch.no_grad()
def advise(
    snapshot: Snapshot, features: Tensor, ready: np.ndarray, spans: Sequence[slice], head: RidgeHead | None
) -> Advice:
    """`ready` marks the training photos that have features."""
    shape, rows = snapshot.shape, np.flatnonzero(ready & snapshot.usable)
    guesses, need = snapshot.labels.copy(), np.ones(len(ready), dtype=np.float32)
    confidence = np.zeros((len(ready), shape.lineages.shape[1] - 1), dtype=np.float32)
    classify, shares, trust = None, [1 / len(spans)] * len(spans), 0.0
    unseen = np.ones(len(shape.leaves), dtype=bool)
    if head and shape.labels and len(rows) > 1 and (snapshot.labels[rows].any() or head.names is not None):
        labels = shape.labels.take(snapshot.labels)
        fitted = sample_to_fit(labels, rows)
        classify, evidence = head.fit(features[fitted], labels.take(fitted))
        decoder, shares = Decoder(labels.hierarchy), evidence.encoders
        unseen, trust = labels.per_class()[-1] == 0, (evidence.names or 0) / MOST_FOR_NAMES
        for some, log_probs in in_batches(classify, features, rows):
            probs = within_label(decoder, log_probs, torch.from_numpy(labels.values[some]))
            paths, sure = decoder.answer(probs.log())
            guesses[some] = shape.leaves[paths[:, -1].numpy()]
            confidence[some] = np.pad(sure.numpy(), [(0, 0), (0, confidence.shape[1] - sure.shape[1])], "edge")
            need[some] = need_for_label(probs, torch.from_numpy(unseen).float()).numpy()
        # With few labels, a head is sure of many photos whose class it has never seen. So all photos count alike.
        need += _EXPLORING / (1 + (labels.counts[-1] / len(unseen)) ** 4)
    need[snapshot.ruled_out != NONE] += 1
    centre = features[rows[:: len(rows) // _POOL + 1]].mean(dim=0)
    scales = column_scales(shares, spans)
    return Advice(snapshot, features, ready, spans, classify, guesses, confidence, need, unseen, trust, centre, scales)


def smoothed(vectors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the mean of each photo's nearest ones, in which pose and background count for less, and their rows."""
    near = torch.cat([(part @ vectors.T).topk(count).indices for part in vectors.split(1024)])
    return normalize(embedding_bag(near, vectors)), near


def sample_to_fit(labels: LabelTable, rows: np.ndarray) -> np.ndarray:
    """Bound a refit's time. Every class keeps its first labels, and unlabelled photos keep some of the room."""
    if len(rows) <= _FITTED:
        return rows
    rng, is_labelled = np.random.default_rng(0), labels.depths[rows] > 0
    labelled, others = rows[is_labelled], rng.permutation(rows[~is_labelled])
    classes = np.unique(labels.codes()[labelled], return_inverse=True)[1]
    labelled = labelled[first_of_each(classes, _FITTED - min(len(others), _FITTED // 4), rng)]
    return np.sort(np.concatenate([labelled, others[: max(_FITTED - len(labelled), 0)]]))
