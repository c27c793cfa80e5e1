"""Which images to label next, and which labels to doubt."""

import heapq
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hiermatch_mm.evaluation.decode import Decoder
from hiermatch_mm.labels.names import fold, fold_heading
from hiermatch_mm.structures import UNKNOWN, LabelTable

_NEIGHBOURS, _CHUNK = 400, 1024
_NO_TAXA = ("blank", "empty", "nothing", "none", "other", "background", "human", "person", "people", "vehicle")
_WIDTH = 0.3  # the fall in cosine over which likeness falls by a factor of e


def to_complete(labels: LabelTable) -> LabelTable:
    """Take the finest level off the labels that an expert could add to.

    A branch that ends early is complete, unless none goes further, or it is a taxon that lacks its species.
    """
    given, tree = labels.as_given(), labels.hierarchy
    is_taxon = np.array([fold(name) not in _NO_TAXA for name in tree.names[0]])[given.values[:, 0]] | (given.depths > 1)
    is_open = (given.counts[-1] == 0) | ((fold_heading(tree.levels[-1]) == "species") & is_taxon)
    return labels.truncate(np.where(is_open, given.depths, labels.depths))


def within_label(decoder: Decoder, log_probs: Tensor, labels: Tensor) -> Tensor:
    """Return finest-level probabilities `[n, classes]`, given each image's known label `[n, levels]`."""
    return log_probs.clamp(min=-1e4).masked_fill(~decoder.under(labels), -torch.inf).softmax(dim=1)


def need_for_label(probs: Tensor, unseen: Tensor) -> Tensor:
    """Return how close each image's two likeliest classes are, plus its chance of each class times `unseen`.

    The root spreads the need: labels for only the hardest images mislead a head.
    """
    first, second = F.pad(probs, (0, 1)).topk(2).values.T
    return (1 - first + second).sqrt() + probs @ unseen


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
    likeness, neighbours = _most_alike(features, features, min(_NEIGHBOURS, len(features)))
    likeness[:, 0] = likeness[:, 1]  # or an outlier would be chosen for covering itself

    def gain(row: int) -> float:
        near = neighbours[row]
        return float((likeness[row] - cover[near]).clip(min=0) @ weights[near])

    # Gains only fall, so just the row at the head of the queue needs its gain brought up to date.
    queue, chosen = sorted((-gain(row), row) for row in range(len(pool))), list[int]()
    while len(chosen) < count:
        _, row = heapq.heappop(queue)
        if (now := gain(row)) < -queue[0][0]:
            heapq.heappush(queue, (-now, row))
        else:
            chosen.append(row)
            cover[neighbours[row]] = np.maximum(cover[neighbours[row]], likeness[row])
    return pool[chosen].numpy()


def _most_alike(features: Tensor, others: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `[n, count]` likenesses from 0 to 1, the greatest first, and their rows in `others`."""
    cosines, rows = torch.empty(len(features), count), torch.empty(len(features), count, dtype=torch.int32)
    for start in range(0, len(features), _CHUNK):
        span = slice(start, start + _CHUNK)
        cosines[span], rows[span] = (features[span] @ others.T).topk(count)
    return cosines.sub_(1).div_(_WIDTH).exp_().numpy(), rows.numpy()


@dataclass(frozen=True)
class Doubts:
    """For each labelled image, at its label's own level: the label's probability, and its likeliest rival."""

    depth: np.ndarray
    label_probability: np.ndarray
    rival: np.ndarray
    rival_probability: np.ndarray

    @classmethod
    def none(cls, size: int) -> "Doubts":
        return cls(np.zeros(size, dtype=np.int64), np.ones(size), np.zeros(size, dtype=np.int64), np.zeros(size))

    @classmethod
    def weigh(cls, decoder: Decoder, log_probs: Tensor, labels: Tensor) -> "Doubts":
        depths = (labels != UNKNOWN).sum(dim=1)
        own, rival, theirs = torch.ones(len(labels)), torch.zeros_like(depths), torch.zeros(len(labels))
        for level, probs in enumerate(decoder(log_probs)[1]):
            rows = depths == level + 1
            label = labels[rows, level, None]
            own[rows] = probs[rows].gather(1, label)[:, 0]
            theirs[rows], rival[rows] = probs[rows].scatter(1, label, 0).max(dim=1)
        return cls(depths.numpy(), own.numpy(), rival.numpy(), theirs.numpy())

    def put(self, rows: np.ndarray, some: "Doubts") -> None:
        for name, values in vars(some).items():
            getattr(self, name)[rows] = values

    @property
    def score(self) -> np.ndarray:
        """The log-odds of the rival against the label."""
        return np.log(self.rival_probability + 1e-30) - np.log(self.label_probability + 1e-30)
