"""How much each encoder and the class names should count, judged on the user's own data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from hiermatch_mm.structures import UNKNOWN, LabelTable

_QUERIES, _NEIGHBOURS = 600, 3000
_PRIOR_LABELS, _POWER = 4, 4
MOST_FOR_NAMES = 0.5
_SIGN = 0.2


@dataclass(frozen=True)
class Evidence:
    """What a fit went by.

    Attributes:
        encoders: Each one's share.
        names: The weight of the class names' logits, or None if there were no names.
        names_seem_to_work: Whether the images vary as the names do, which takes no label to see.
    """

    encoders: list[float]
    names: float | None
    names_seem_to_work: bool


def weigh_encoders(units: Tensor, spans: Sequence[slice], labels: LabelTable) -> Tensor:
    """Return shares that add up to 1, from centred unit features."""
    if len(spans) == 1:
        return torch.ones(1)
    rng = np.random.default_rng(0)
    sample, labelled = rng.permutation(len(units))[:_QUERIES], rng.permutation(labels.labelled(0))[:_NEIGHBOURS]
    merit = [_structure(units[sample, span]) * _skill(units[labelled, span], labels.values[labelled]) for span in spans]
    shares = torch.tensor(merit) ** _POWER + 1e-9
    return shares / shares.sum()


def _structure(units: Tensor) -> float:
    """From 0 for noise, whose squared cosines average one over its length, to 1 for features that cluster."""
    units = nn.functional.normalize(units - units.mean(dim=0))
    squares = (units @ units.T).fill_diagonal_(0).square().sum() / max(len(units) * (len(units) - 1), 1)
    return min(max(float(squares) * units.shape[1] - 1, 0.0), 1.0)


def _skill(units: Tensor, labels: np.ndarray) -> float:
    """How far above chance an image's nearest neighbour shares its label, at the finest level where one could."""
    cosines = (units[:_QUERIES] @ units.T).fill_diagonal_(-2).numpy()
    waiting, gained, possible = np.ones(len(cosines), dtype=bool), _PRIOR_LABELS / 2, float(_PRIOR_LABELS)
    for level in labels.T[::-1]:
        known, own = np.flatnonzero(level != UNKNOWN), level[: len(cosines)]
        others = np.bincount(level - UNKNOWN)[own - UNKNOWN] - 1
        rows = np.flatnonzero(waiting & (own != UNKNOWN) & (others > 0))
        if len(rows):
            chance = others[rows] / (len(known) - 1)
            nearest = known[cosines[rows][:, known].argmax(axis=1)]
            gained += float(((level[nearest] == own[rows]) - chance).sum())
            possible += float((1 - chance).sum())
            waiting[rows] = False
    return max(gained / possible, 0.0)


def weigh_names(logits: Tensor, allowed: Tensor) -> float:
    """Return the factor under which the labels are likeliest, times the names' accuracy above chance.

    Args:
        logits: Zero-shot, `[labelled images, classes]`.
        allowed: Which of those classes each image's label allows.
    """
    if not len(logits):
        return MOST_FOR_NAMES
    chance = allowed.float().mean()
    right = allowed.gather(1, logits.argmax(dim=1, keepdim=True)).float().mean()
    skill = float((right - chance) / (1 - chance + 1e-6))
    return min(likeliest_factor(logits, allowed, np.linspace(0, 1, 11)) * max(skill, 0.0), MOST_FOR_NAMES)


def likeliest_factor(logits: Tensor, allowed: Tensor, factors: np.ndarray) -> float:
    """Return the factor on the logits that gives labels of any level the most probability. Ties go to the first."""
    likelihoods = [((factor * logits).softmax(dim=1) * allowed).sum(dim=1).add(1e-6).log().mean() for factor in factors]
    return float(factors[np.argmax(likelihoods)])


def names_seem_to_work(units: Tensor, names: Tensor, spans: Sequence[slice]) -> bool:
    """Whether images differ from their mean in the directions in which some name differs from the names' mean."""
    units = units[:: len(units) // _NEIGHBOURS + 1]
    return any(
        (units[:, span] @ nn.functional.normalize(names[:, span] - names[:, span].mean(dim=0)).T).amax(dim=1).mean()
        > _SIGN
        for span in spans
    )
