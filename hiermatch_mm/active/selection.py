"""Which images to label next."""

import heapq
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hiermatch_mm.estimators.neighbours import nearest
from hiermatch_mm.estimators.prior import prior_counts
from hiermatch_mm.estimators.projection import Projection
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import Classify, predict
from hiermatch_mm.labels.names.spelling import fold, fold_heading
from hiermatch_mm.structures import LabelTable

_NEIGHBOURS, _SMOOTHED, _EXPLORING = 400, 10, 8.0
_MAYBE_A_LEAF = 0.25  # a branch that ends early may lack labels, or may be "Blank"
_NO_TAXA = ("blank", "empty", "nothing", "none", "other", "background", "human", "person", "people", "vehicle")
_WIDTH = 0.15  # the fall in cosine over which similarity falls by a factor of e


def to_complete(labels: LabelTable) -> LabelTable:
    """Take the finest level off the labels that an expert could add to.

    A branch that ends early is complete, unless none goes further, or it is a taxon that lacks its species.
    """
    given, tree = labels.as_given(), labels.hierarchy
    is_taxon = np.array([fold(name) not in _NO_TAXA for name in tree.names[0]])[given.values[:, 0]] | (given.depths > 1)
    is_open = (given.counts[-1] == 0) | ((fold_heading(tree.levels[-1]) == "species") & is_taxon)
    return labels.truncate(np.where(is_open, given.depths, labels.depths))


def need_for_label(probs: Tensor, unseen: Tensor) -> Tensor:
    """Return how close each image's two likeliest classes are, plus its chance of each class times `unseen`."""
    first, second = F.pad(probs, (0, 1)).topk(2).values.T
    return 1 - first + second + probs @ unseen


def choose_varied(features: Tensor, need: Tensor, labelled: Tensor, count: int, seed: int = 0) -> np.ndarray:
    """Choose `count` rows of unit-length `features`, each typical of a region with much need and no label.

    An image is covered as far as it is like the nearest `labelled` or chosen one. Each choice in turn adds the
    most cover, weighted by need, among its neighbours (greedy facility location).
    """
    generator = torch.Generator().manual_seed(seed)
    pool = torch.randperm(len(features), generator=generator)
    if len(pool) <= count:
        return pool.numpy()
    features, weights = features[pool], need[pool].numpy()
    cover = _most_alike(features, labelled, 1)[0][:, 0] if len(labelled) else np.zeros_like(weights)
    similarity, neighbours = _most_alike(features, features, min(_NEIGHBOURS, len(features)))
    similarity[:, 0] = similarity[:, 1]  # or an outlier would be chosen for covering itself

    def gain(row: int) -> float:
        near = neighbours[row]
        return float((similarity[row] - cover[near]).clip(min=0) @ weights[near])

    # Gains only fall, so just the row at the head of the queue needs its gain brought up to date.
    queue, chosen = sorted((-gain(row), row) for row in range(len(pool))), list[int]()
    while len(chosen) < count:
        _, row = heapq.heappop(queue)
        if (now := gain(row)) < -queue[0][0]:
            heapq.heappush(queue, (-now, row))
        else:
            chosen.append(row)
            cover[neighbours[row]] = np.maximum(cover[neighbours[row]], similarity[row])
    return pool[chosen].numpy()


def _most_alike(features: Tensor, others: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `[n, count]` similarities from 0 to 1, the greatest first, and their rows in `others`."""
    cosines, indices = nearest(features, others, count)
    return cosines.sub_(1).div_(_WIDTH).exp_().numpy(), indices.numpy()


def smoothed(vectors: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the mean of each image's nearest ones, in which pose and background count for less, and their rows."""
    near = nearest(vectors, vectors, count)[1]
    return F.normalize(F.embedding_bag(near, vectors)), near


def needs(classify: Classify, examples: Examples, indices: np.ndarray) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
    """Yield some indices at a time, with their probabilities within their labels, and their need for a finer label."""
    labels = examples.labels
    decoder, unseen = Decoder(labels.hierarchy), torch.from_numpy(labels.per_class()[-1] == 0).float()
    unseen[torch.from_numpy(labels.hierarchy.carried_levels() > 0)] *= _MAYBE_A_LEAF
    # With few labels, a head is sure of many images whose class it has never seen. So all images count alike.
    exploring = _EXPLORING / (1 + (labels.counts[-1] / prior_counts(labels).sum()) ** 6)
    for some, log_probs in predict(classify, examples.features, indices):
        probs = decoder.within(log_probs, torch.from_numpy(labels.values[indices[some]]))
        yield indices[some], probs, need_for_label(probs, unseen) + exploring


def choose(candidates: Tensor, need: Tensor, labelled: Tensor, count: int, classes: int, seed: int) -> np.ndarray:
    """As `choose_varied`, with each image standing for its neighbours where the classes have enough of them."""
    vectors = torch.cat([candidates, labelled])
    neighbours = min(len(vectors) // (2 * max(classes, 2)), _SMOOTHED)
    vectors = smoothed(vectors, neighbours)[0] if neighbours > 1 else vectors
    return choose_varied(vectors[: len(candidates)], need, vectors[len(candidates) :], count, seed)


def next_to_label(classify: Classify, projection: Projection, examples: Examples, count: int, seed: int) -> np.ndarray:
    """Return the indices of the images whose finest label would help most."""
    labels = examples.labels
    candidates, labelled = labels.unlabelled(-1), labels.labelled(-1)
    need = torch.cat([found for _, _, found in needs(classify, examples, candidates)])
    vectors, covered = (projection(examples.features[indices]) for indices in (candidates, labelled))
    return candidates[choose(vectors, need, covered, count, round(float(prior_counts(labels).sum())), seed)]
