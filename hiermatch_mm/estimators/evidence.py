"""What the user's own labels say about the views, the class names and the unlabelled images."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hiermatch_mm.estimators.neighbours import nearest
from hiermatch_mm.estimators.projection import Projection
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import Features, in_batches
from hiermatch_mm.structures import UNKNOWN

MOST_FOR_NAMES = 0.7
_SKILL_POWER = 8
_WRONG_LABELS = 0.02
_SIGN_OF_NAMES = 0.2


def weigh_views(projection: Projection, labelled: Examples) -> Tensor:
    """Return shares that add up to 1, each in proportion to a power of its view's skill."""
    views = projection(labelled.features[np.arange(len(labelled))]).split(projection.components, dim=1)
    skills = torch.tensor([_skill(view, labelled.labels.values, labelled.provenance.groups) for view in views])
    return (_SKILL_POWER * skills.clamp(min=1e-3).log()).softmax(dim=0)


def _skill(view: Tensor, labels: np.ndarray, groups: np.ndarray) -> float:
    """How far above chance an image's nearest neighbour outside its group shares its label, at the finest level where
    one could. The count starts from 2 hits in 4."""
    waiting, gained, possible = np.ones(len(view), dtype=bool), 2.0, 4.0
    for level in labels.T[::-1]:
        known = np.flatnonzero(level != UNKNOWN)
        is_own = groups[known, None] == groups[known]
        is_same = (level[known, None] == level[known]) & ~is_own
        if (asked := waiting[known] & is_same.any(axis=1)).any():
            found = nearest(view[known[asked]], view[known], own=torch.from_numpy(is_own[asked]))[1][:, 0].numpy()
            chance = is_same[asked].sum(axis=1) / (~is_own[asked]).sum(axis=1)
            gained += float((is_same[asked, found] - chance).sum())
            possible += float((1 - chance).sum())
            waiting[known[asked]] = False
    return max(gained / possible, 0.0)


def weigh_names(zero_shot: Callable[[Tensor], Tensor], labelled: Examples, prior: Tensor) -> float:
    """Return less than the factor on the zero-shot logits that explains the labels, since class means repeat much of
    what names say. Names that fit poorly are wrong in the same way for a whole class, and are cut further."""
    logits = zero_shot(labelled.features[np.arange(len(labelled))])
    allowed = Decoder(labelled.labels.hierarchy).under(torch.tensor(labelled.labels.values))
    factors = torch.linspace(0, 1, 11)
    posterior = label_likelihoods(logits, factors, prior.log(), allowed).sum(dim=0).softmax(dim=0)
    return MOST_FOR_NAMES * float(factors @ posterior) ** 2 if len(labelled) else MOST_FOR_NAMES


def label_probabilities(logits: Tensor, factors: Tensor, log_prior: Tensor | float, allowed: Tensor) -> Tensor:
    """Return `[n, factors]`: the probability of the `allowed` classes, with each factor on the logits."""
    each = [((factor * logits + log_prior).softmax(dim=1) * allowed).sum(dim=1) for factor in factors]
    return torch.stack(each, dim=1)


def label_likelihoods(logits: Tensor, factors: Tensor, log_prior: Tensor, allowed: Tensor) -> Tensor:
    """The same as log-likelihoods, allowing that a few labels were given at random."""
    by_chance = allowed.float() @ log_prior.softmax(dim=0)
    return label_probabilities(logits, factors, log_prior, allowed).lerp(by_chance[:, None], _WRONG_LABELS).log()


def screen_unlabelled(features: Features, labelled: Examples, views: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Find each unlabelled image's nearest labelled one. Returns the images' weights, and which are outliers.

    An outlier is further from the labelled images than any of those is from the others. Images that crowd around one
    of them, as a run of frames or a dominant class does, share the weight of an ordinary crowd.
    """
    references, groups = labelled.features[np.arange(len(labelled))], labelled.provenance.groups
    centre = references.mean(dim=0)

    def units(some: Tensor) -> Tensor:
        return torch.cat([normalize(view) for view in (some - centre).split(list(views), dim=1)], dim=1)

    references = units(references)
    furthest = nearest(references, references, own=torch.from_numpy(groups[:, None] == groups))[0].min()
    is_outlier, cells = np.empty(len(features), dtype=bool), np.empty(len(features), dtype=np.int64)
    for some, found in in_batches(features.__getitem__, np.arange(len(features))):
        similarity, neighbours = nearest(units(found), references)
        is_outlier[some], cells[some] = similarity[:, 0] < furthest - 1e-4, neighbours[:, 0]
    crowds = np.bincount(cells, ~is_outlier, len(references))
    ordinary = max(np.quantile(crowds, 0.75), 1)
    return ordinary / crowds[cells].clip(min=ordinary), is_outlier


def names_seem_to_work(features: Tensor, names: Tensor) -> bool:
    """Whether images differ from their mean in the directions in which some name differs from the names' mean."""
    images, texts = (normalize(vectors - vectors.mean(dim=0)) for vectors in (features, names))
    return bool(nearest(images, texts)[0].mean() > _SIGN_OF_NAMES)
