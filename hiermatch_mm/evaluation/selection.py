"""Which images to label next, and which labels to doubt."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hiermatch_mm.evaluation.decode import Decoder
from hiermatch_mm.structures import UNKNOWN

_POOL, _ROUNDS, _CHUNK = 50_000, 8, 4096


def within_label(decoder: Decoder, log_probs: Tensor, labels: Tensor) -> Tensor:
    """Return finest-level probabilities `[n, classes]`, given each image's known label `[n, levels]`."""
    possible = torch.ones_like(log_probs, dtype=torch.bool)
    for label, ancestors in zip(labels.T, decoder.lineages.T, strict=True):
        possible &= (label[:, None] == UNKNOWN) | (label[:, None] == ancestors)
    return log_probs.clamp(min=-1e4).masked_fill(~possible, -torch.inf).softmax(dim=1)


def need_for_label(probs: Tensor, unseen: Tensor) -> Tensor:
    """Return each image's chance of being misjudged, plus its chance of being in a class, weighted by `unseen`."""
    return 1 - probs.amax(dim=1) + probs @ unseen


def choose_varied(features: Tensor, need: Tensor, labelled: Tensor, count: int, seed: int = 0) -> np.ndarray:
    """Choose `count` rows of unit-length `features`, each typical of a region with much need and no label.

    This is k-means weighted by need, in which the `labelled` images are further centres that never move.
    """
    generator = torch.Generator().manual_seed(seed)
    need = need.clamp(min=1e-6)
    race = torch.empty_like(need).exponential_(generator=generator) / need  # sorting by it samples by need
    pool = race.argsort()[: max(_POOL, 2 * count)]
    if len(pool) <= count:
        return pool.numpy()
    features, need = features[pool], need[pool]
    labelled = labelled[torch.randperm(len(labelled), generator=generator)[:_POOL]]
    covered = _nearest(features, labelled)[0] if len(labelled) else torch.full_like(need, -1)

    # k-means++: start each centre where need is high and no centre is near.
    closest, starts = covered.clone(), []
    for _ in range(count):
        odds = need * (1 - closest).square() + 1e-12
        starts.append(int(torch.multinomial(odds, 1, generator=generator)))
        closest = torch.maximum(closest, features @ features[starts[-1]])
    centres = features[starts]
    for _ in range(_ROUNDS):
        similarity, cluster = _nearest(features, centres)
        pull = need * (similarity > covered)
        centres = F.normalize(
            1e-6 * centres + torch.zeros_like(centres).index_add(0, cluster, features * pull[:, None])
        )

    taken = torch.zeros_like(need, dtype=torch.bool)
    for centre in centres:
        taken[(features @ centre).masked_fill(taken, -2).argmax()] = True
    return pool[taken].numpy()


def _nearest(features: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    similarity, index = zip(*((chunk @ centres.T).max(dim=1) for chunk in features.split(_CHUNK)), strict=True)
    return torch.cat(similarity), torch.cat(index)


@dataclass(frozen=True)
class Doubts:
    """For each labelled image, at its label's own level: the label's probability, and its likeliest rival."""

    label_probability: np.ndarray
    rival: np.ndarray
    rival_probability: np.ndarray

    @classmethod
    def weigh(cls, decoder: Decoder, log_probs: Tensor, labels: Tensor) -> "Doubts":
        depths = (labels != UNKNOWN).sum(dim=1)
        own, rival, theirs = torch.zeros(len(labels)), torch.zeros_like(depths), torch.zeros(len(labels))
        for level, probs in enumerate(decoder(log_probs)[1]):
            rows = depths == level + 1
            label = labels[rows, level, None]
            own[rows] = probs[rows].gather(1, label)[:, 0]
            theirs[rows], rival[rows] = probs[rows].scatter(1, label, 0).max(dim=1)
        return cls(own.numpy(), rival.numpy(), theirs.numpy())

    @property
    def score(self) -> np.ndarray:
        """The log-odds of the rival against the label."""
        return np.log(self.rival_probability + 1e-30) - np.log(self.label_probability + 1e-30)
