"""Advice on labels: which to get next, and which are probably wrong."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from hiermatch_mm.apis.cross_validation import out_of_fold
from hiermatch_mm.apis.evaluating import Labels, log_probs_of, open_images, read_for
from hiermatch_mm.apis.predictor import Predictor
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.datasets import ImageSet
from hiermatch_mm.engine.embedding import embed
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.selection import Doubts, choose_varied, need_for_label, within_label

MAX_SUGGESTIONS = 10_000
_MAYBE_A_LEAF = 0.25  # a branch that ends early may lack labels, or may be "Blank"
ClassPath = tuple[str, ...]


@dataclass(frozen=True)
class Suggestion:
    """An image to label. `group` is the top-level class that it has, or probably has."""

    image: str
    group: str
    label: ClassPath
    candidates: list[tuple[ClassPath, float]]


@dataclass(frozen=True)
class Suspect:
    """A label, and the class of the same level that a model which never saw it prefers."""

    image: str
    place: str
    label: ClassPath
    label_probability: float
    rival: ClassPath
    rival_probability: float


def suggest(
    predictor: Predictor, labels: Labels, count: int = 200, *, skip_bad_images: bool = False, **reading: Any
) -> list[Suggestion]:
    """Pick the training images whose finest label would help most, by group. `reading` is as for `evaluate`."""
    require(0 < count <= MAX_SUGGESTIONS, f"The number of suggestions must be from 1 to {MAX_SUGGESTIONS:,}.")
    catalogue = read_for(predictor, labels, **reading)
    catalogue, images = open_images(predictor, catalogue.take(catalogue.rows("train")), skip_bad_images)
    images = images.relabel(images.labels.as_given())
    require(len(images.labels.unlabelled(-1)), "Every training image has a finest label. Add others with --images.")
    features = embed(predictor.model, images)
    rows, hierarchy = rows_to_label(partial(log_probs_of, predictor), features, count), images.hierarchy
    chosen, decoder, suggestions = features.take(rows), Decoder(hierarchy), []
    for part, log_probs in log_probs_of(predictor, chosen):
        probs = within_label(decoder, log_probs, torch.from_numpy(chosen.labels.values[part]))
        for row, *top in zip(rows[part], *probs.topk(min(3, probs.shape[1])), strict=True):
            candidates = [(hierarchy.paths[-1][at], float(prob)) for prob, at in zip(*top, strict=True) if prob > 0]
            suggestions.append(
                Suggestion(catalogue.images[row], candidates[0][0][0], images.labels.path(row), candidates)
            )
    return sorted(suggestions, key=lambda found: (found.candidates[0][0], found.image))


def rows_to_label(
    classify: Callable[[ImageSet], Iterable[tuple[np.ndarray, torch.Tensor]]], features: ImageSet, count: int
) -> np.ndarray:
    """Return the rows that `suggest` picks from embedded images. `classify` works as `log_probs_of` does."""
    labels, decoder = features.labels, Decoder(features.hierarchy)
    open_rows, unseen = labels.unlabelled(-1), torch.from_numpy(labels.per_class()[-1] == 0).float()
    unseen[torch.from_numpy(labels.hierarchy.carried_levels() > 0)] *= _MAYBE_A_LEAF
    need = [
        need_for_label(within_label(decoder, log_probs, torch.from_numpy(labels.values[open_rows[part]])), unseen)
        for part, log_probs in classify(features.take(open_rows))
    ]
    vectors = features.images.load(features.indices)
    vectors = F.normalize(vectors.sub_(vectors.mean(dim=0)))
    candidates, labelled = (vectors[torch.from_numpy(rows)] for rows in (open_rows, labels.labelled(-1)))
    return open_rows[choose_varied(candidates, torch.cat(need), labelled, count)]


def audit(predictor: Predictor, labels: Labels, *, skip_bad_images: bool = False, **reading: Any) -> list[Suspect]:
    """Rank every label, the most doubtful first. `reading` is as for `evaluate`."""
    catalogue = read_for(predictor, labels, **reading)
    catalogue, images = open_images(predictor, catalogue.take(catalogue.labels.labelled(0)), skip_bad_images)
    require(len(images) > 1, "An audit needs at least two labelled images.")
    if not predictor.model.classifier.frozen:
        advice = "This backbone may have learnt wrong labels by heart. A model from the frozen recipe finds more."
        warnings.warn(advice, Notice, stacklevel=2)
    device = str(predictor.device) if predictor.device.type == "cuda" else "cpu"
    doubts, paths = doubt_labels(embed(predictor.model, images), device), images.hierarchy.paths
    suspects = []
    for row in np.argsort(-doubts.score, kind="stable").tolist():
        label = images.labels.path(row)
        own, theirs = float(doubts.label_probability[row]), float(doubts.rival_probability[row])
        rival = paths[len(label) - 1][doubts.rival[row]]
        suspects.append(Suspect(catalogue.images[row], catalogue.place(row), label, own, rival, theirs))
    return suspects


def doubt_labels(features: ImageSet, device: str | None = None) -> Doubts:
    """Weigh the label of each embedded image against out-of-fold predictions of the frozen recipe's head."""
    cfg = load_config(CONFIGS / "recipes" / "frozen.py", {"device": device})
    decoder, size = Decoder(features.hierarchy), len(features)
    doubts = Doubts(np.zeros(size), np.zeros(size, dtype=np.int64), np.zeros(size))
    for rows, log_probs in out_of_fold(cfg, features, cfg.cross_validation):
        part = Doubts.weigh(decoder, log_probs, torch.from_numpy(features.labels.values[rows]))
        for name, values in vars(part).items():
            getattr(doubts, name)[rows] = values
    return doubts
