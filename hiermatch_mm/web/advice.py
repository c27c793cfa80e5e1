"""What a head that was fitted on the labels so far makes of each photo."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.active.clusters import novel_clusters
from hiermatch_mm.active.selection import choose, needs
from hiermatch_mm.active.unseen import with_unseen
from hiermatch_mm.estimators.evidence import MOST_FOR_NAMES
from hiermatch_mm.estimators.head import HeadFitter, HeadSettings
from hiermatch_mm.estimators.projection import Projection
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import Classify
from hiermatch_mm.structures import LabelTable
from hiermatch_mm.structures.sampling import first_of_each
from hiermatch_mm.web.session import NONE, Snapshot

_FITTED, _POOL, _QUEUE, _NEIGHBOURS = 5000, 2500, 60, 5


@dataclass(frozen=True, eq=False)
class Advice:
    """Arrays have a row for each photo.

    Attributes:
        ready: Whether it had its features.
        projection: Turns features into vectors whose dot products say how alike photos are.
        classify: None while there is neither a label nor a class name to go by.
        predictions: The node of the likeliest finest class within its label, or else that label.
        confidence: `[photos, levels]`: the probability of that class's ancestors, and its own.
        need: How much a label for it would help.
        unseen: `[finest classes]`: whether it has no label.
        trust_in_names: From 0 to 1: how far the head can tell such classes by their names.
    """

    snapshot: Snapshot
    features: Tensor
    ready: np.ndarray
    projection: Projection
    classify: Classify | None
    predictions: np.ndarray
    confidence: np.ndarray
    need: np.ndarray
    unseen: np.ndarray
    trust_in_names: float

    def queue(self, candidates: np.ndarray, covered: np.ndarray) -> list[int]:
        """Return the candidates to ask about first. Both arguments are masks."""
        seed = self.snapshot.version
        pool, done = self._sample(candidates, seed), self._sample(covered, seed)
        need = torch.from_numpy(self.need[pool])
        return pool[choose(self._vectors(pool), need, self._vectors(done), _QUEUE, len(self.unseen), seed)].tolist()

    def clusters(self, candidates: np.ndarray, labelled: np.ndarray) -> list[list[int]]:
        """Return clusters of the candidates that are like no labelled photo. Both arguments are masks."""
        pool, known = self._sample(candidates), self._sample(labelled)
        return [pool[members].tolist() for members in novel_clusters(self._vectors(pool), self._vectors(known))]

    def probabilities(self, row: int, label: int) -> np.ndarray | None:
        """Return each node's probability for a photo, given that it lies under `label`."""
        if self.classify is None or not self.ready[row]:
            return None
        shape = self.snapshot.shape
        lineages, log_probs = shape.lineages[shape.leaves], self.classify(self.features[row : row + 1])[0]
        allowed = (lineages == label).any(axis=1)
        leaves = (
            log_probs.double().masked_fill(~torch.from_numpy(allowed), -torch.inf).softmax(dim=0).nan_to_num().numpy()
        )
        if shape.labels and self.trust_in_names < 1 and (unseen := allowed & self.unseen).any():
            by_prior = with_unseen(leaves, self._similarity(row), unseen, shape.labels.hierarchy.lineages())
            leaves = self.trust_in_names * leaves + (1 - self.trust_in_names) * by_prior
        return np.bincount(lineages.ravel() + 1, leaves.repeat(lineages.shape[1]), len(shape.lineages) + 1)[1:]

    def _sample(self, mask: np.ndarray, seed: int = 0) -> np.ndarray:
        return np.random.default_rng(seed).permutation(np.flatnonzero(mask & self.ready))[:_POOL]

    def _vectors(self, rows: np.ndarray) -> Tensor:
        return self.projection(self.features[rows])

    @cached_property
    def _landmarks(self) -> tuple[np.ndarray, Tensor]:
        """Some photos of each class and some others, as their finest classes or -1, and their vectors."""
        assert self.snapshot.shape.labels is not None
        labels = self.snapshot.shape.labels.take(self.snapshot.labels)
        rows = sample_to_fit(labels, np.flatnonzero(self.ready & self.snapshot.usable))
        return labels.values[rows, -1], self._vectors(rows)

    def _similarity(self, row: int) -> np.ndarray:
        classes, vectors = self._landmarks
        cosines, nearest = (vectors @ self._vectors(np.array([row]))[0]).numpy(), np.full(len(self.unseen) + 1, -np.inf)
        np.maximum.at(nearest, classes, cosines)
        return nearest[:-1] / max(np.sort(cosines)[-_NEIGHBOURS - 1 : -1].mean(), 0.1)


@torch.no_grad()
def advise(
    snapshot: Snapshot, features: Tensor, ready: np.ndarray, views: Sequence[int], fitter: HeadFitter | None
) -> Advice:
    """`ready` marks the training photos that have features."""
    shape, rows = snapshot.shape, np.flatnonzero(ready & snapshot.usable)
    predictions, need = snapshot.labels.copy(), np.ones(len(ready), dtype=np.float32)
    confidence = np.zeros((len(ready), shape.lineages.shape[1] - 1), dtype=np.float32)
    head, trust, unseen = None, 0.0, np.ones(len(shape.leaves), dtype=bool)
    if fitter and shape.labels and len(rows) > 1 and (snapshot.labels[rows].any() or fitter.names):
        labels = shape.labels.take(snapshot.labels)
        examples, decoder = Examples.independent(features, labels), Decoder(labels.hierarchy)
        head, evidence = fitter.fit(examples.take(sample_to_fit(labels, rows)))
        unseen, trust = labels.per_class()[-1] == 0, (evidence.names or 0) / MOST_FOR_NAMES
        for some, probs, their_need in needs(head, examples, rows):
            paths, sure = decoder.answer(probs.log())
            predictions[some], need[some] = shape.leaves[paths[:, -1].numpy()], their_need
            confidence[some] = np.pad(sure.numpy(), [(0, 0), (0, confidence.shape[1] - sure.shape[1])], "edge")
    need[snapshot.ruled_out != NONE] += 1
    some = rows[:: len(rows) // _POOL + 1]
    projection = head.projection if head else Projection.fit(features[some], views, HeadSettings.components)
    return Advice(snapshot, features, ready, projection, head, predictions, confidence, need, unseen, trust)


def sample_to_fit(labels: LabelTable, rows: np.ndarray) -> np.ndarray:
    """Bound a refit's time. Every class keeps its first labels, and unlabelled photos keep some of the room."""
    if len(rows) <= _FITTED:
        return rows
    rng, is_labelled = np.random.default_rng(0), labels.depths[rows] > 0
    labelled, others = rows[is_labelled], rng.permutation(rows[~is_labelled])
    classes = np.unique(labels.codes()[labelled], return_inverse=True)[1]
    labelled = labelled[first_of_each(classes, _FITTED - min(len(others), _FITTED // 4), rng)]
    return np.sort(np.concatenate([labelled, others[: max(_FITTED - len(labelled), 0)]]))
