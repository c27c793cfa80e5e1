"""From a model's output to an answer: the deepest class for which there is evidence, and that is sure enough."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hiermatch_mm.estimators.novelty import NoveltyDetector
from hiermatch_mm.evaluation.decode import Decoder


class Reading(NamedTuple):
    """What answers go by.

    Attributes:
        paths: `[n, levels]`: a finest class and its ancestors.
        confidence: `[n, levels]`: their probabilities, halved where there is no evidence for the class.
        reach: `[n]`: the number of levels that have evidence.
        similarity: `[n]`, to the nearest known class, whose typical image has 1. NaN if the model cannot tell.
        leads: `[n, levels]`: by how much the nearest class under each of `paths` is nearer than any other.
    """

    paths: Tensor
    confidence: Tensor
    reach: Tensor
    similarity: Tensor
    leads: Tensor


@dataclass(frozen=True)
class Thresholds:
    """What an answer needs.

    Attributes:
        confidence: At the answer's level.
        familiar: The similarity below which an image may be of a new class, and gets no finest answer.
        lead: What such an image needs at a coarser level.
        related: The similarity below which it gets no answer at all.
    """

    confidence: float
    familiar: float = -math.inf
    lead: float = math.inf
    related: float = -math.inf

    def depths(self, reading: Reading) -> Tensor:
        """Return how many levels of each path are answered. 0 is no answer."""
        levels = torch.arange(reading.paths.shape[1], device=reading.paths.device)
        similarity = reading.similarity[:, None]
        as_new = (reading.leads >= self.lead) & (similarity >= self.related) & (levels < reading.reach[:, None] - 1)
        sure = (reading.confidence >= self.confidence) & (levels < reading.reach[:, None])
        return _leading(sure & (as_new | ~(similarity < self.familiar)))


USUAL_THRESHOLDS = Thresholds(0.0, familiar=0.6, lead=0.25, related=0.4)
"""For novelty, where no held-out labels have set them."""


class Reader(nn.Module):
    """Maps features and finest log-probabilities to a `Reading`.

    Args:
        labels_per_class: The training labels, by level.
        novelty_detector: If the model has one.
    """

    labelled: Tensor
    lengths: Tensor
    named_below: Tensor
    named_depths: Tensor

    def __init__(
        self, decoder: Decoder, labels_per_class: Sequence[ArrayLike], novelty_detector: NoveltyDetector | None = None
    ) -> None:
        super().__init__()
        self.decoder, self.novelty_detector = decoder, novelty_detector
        hierarchy = decoder.hierarchy
        counts = [np.asarray(count)[at] for count, at in zip(labels_per_class, hierarchy.lineages().T, strict=True)]
        # A model that has seen no label goes by the names, which it has for every class.
        self.register_buffer("labelled", torch.from_numpy((np.stack(counts, axis=1) > 0) | ~counts[0].any()))
        self.register_buffer("lengths", torch.from_numpy(hierarchy.depth - hierarchy.carried_levels()))
        levels, bridged = np.arange(hierarchy.depth), hierarchy.placeholders()
        below = np.minimum.accumulate(np.where(bridged, levels[-1], levels)[:, ::-1], axis=1)[:, ::-1]
        depths = np.maximum.accumulate(np.pad(np.where(bridged, 0, levels + 1), ((0, 0), (1, 0))), axis=1)
        self.register_buffer("named_below", torch.from_numpy(below.copy()))
        self.register_buffer("named_depths", torch.from_numpy(depths))

    def forward(self, features: Tensor, log_probs: Tensor) -> Reading:
        paths, confidence = self.decoder.answer(log_probs)
        shown = self.labelled[paths[:, -1]]
        if self.novelty_detector is None:
            nearest, leads = torch.full_like(confidence[:, 0], math.nan), torch.zeros_like(confidence)
        else:
            similarity, passes = self.novelty_detector(features, paths[:, -1])
            shown, nearest, leads = shown & passes, similarity.amax(dim=1), self._leads(similarity, paths)
        reach = _leading(shown)
        # Or an only child would inherit all of its parent's confidence.
        levels = torch.arange(paths.shape[1], device=paths.device)
        confidence = torch.where(levels < reach[:, None], confidence, confidence / 2)
        return self._bridged(
            Reading(paths, confidence, torch.minimum(reach, self.lengths[paths[:, -1]]), nearest, leads)
        )

    def deepest(self) -> Tensor:
        """Return `[finest classes]`: how many levels an answer can have at most."""
        return torch.minimum(_leading(self.labelled), self.lengths)

    def read_as_new(self, features: Tensor, labels: Tensor) -> Reading:
        """Read labelled images as if the model lacked their classes. The nearest other class takes the head's place."""
        assert self.novelty_detector is not None
        similarity = self.novelty_detector(features, torch.zeros(len(features), dtype=torch.int64))[0]
        nearest, classes = similarity.masked_fill_(self.decoder.under(labels), -1).max(dim=1)
        paths = self.decoder.lineages[classes]
        leads = self._leads(similarity, paths)
        return self._bridged(Reading(paths, torch.ones(paths.shape), self.deepest()[classes], nearest, leads))

    def _bridged(self, reading: Reading) -> Reading:
        """A placeholder passes only if the named class below it does, and so is never the answer."""
        below = self.named_below[reading.paths[:, -1]]
        levels = torch.arange(below.shape[1], device=below.device)
        reach = self.named_depths[reading.paths[:, -1]].gather(1, reading.reach[:, None])
        leads = torch.where((below > levels) & (below >= reach - 1), -math.inf, reading.leads.gather(1, below))
        return Reading(reading.paths, reading.confidence.gather(1, below), reach[:, 0], reading.similarity, leads)

    def _leads(self, similarity: Tensor, paths: Tensor) -> Tensor:
        inside = [paths[:, at, None] == self.decoder.lineages[:, at] for at in range(len(self.decoder.sizes))]
        leads = [(similarity * under).amax(dim=1) - (similarity * ~under).amax(dim=1) for under in inside]
        return torch.stack(leads, dim=1)


def novelty(similarity: Tensor, familiar: float) -> Tensor:
    """Put similarity on a scale from 0 to 1, on which images above a half may be of a new class."""
    return (1 - similarity / (2 * familiar)).clamp(0, 1)


def _leading(passed: Tensor) -> Tensor:
    """Count each row's levels before the first that fails."""
    return ((~passed).long().cumsum(dim=1) == 0).long().sum(dim=1)
