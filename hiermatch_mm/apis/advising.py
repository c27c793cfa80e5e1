"""Advice on labels: which to get next, and which are probably wrong."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.active.label_issues import find_label_issues
from hiermatch_mm.active.selection import next_to_label, to_complete
from hiermatch_mm.apis.evaluating import classifier_for, embed_readable, model_columns, read_for
from hiermatch_mm.apis.model import Model, ModelOrPath
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.estimators.head import HeadFitter, HeadSettings, fit_projection
from hiermatch_mm.estimators.linear import LinearHead
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.folds import Classify, predict
from hiermatch_mm.images.inspection import inspect_images
from hiermatch_mm.labels import Catalogue, Labels
from hiermatch_mm.labels.locate import existing
from hiermatch_mm.labels.names.renaming import heirs_of
from hiermatch_mm.labels.tables.renames import read_renames
from hiermatch_mm.structures import Hierarchy, LabelTable
from hiermatch_mm.structures.sampling import first_of_each

MAX_SUGGESTIONS = 10_000
_AUDIT_IMAGES, _POOL = 5000, 8000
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
    """A label, and the class that a model which never saw it or its group prefers.

    `rival` is empty if the class has no label outside that group.
    """

    image: str
    place: str
    label: ClassPath
    label_probability: float
    rival: ClassPath
    rival_probability: float


def suggest(
    model: ModelOrPath,
    labels: Labels | Sequence[Labels],
    count: int = 200,
    *,
    skip_bad_images: bool = False,
    **reading: Any,
) -> list[Suggestion]:
    """Pick the training images whose finest label would help most, by group. `reading` is as for `evaluate`."""
    require(0 < count <= MAX_SUGGESTIONS, f"The number of suggestions must be from 1 to {MAX_SUGGESTIONS:,}.")
    model = Model.of(model)
    rng, catalogue = np.random.default_rng(model.meta.seed), read_for(model, labels, **reading)
    catalogue = catalogue.take(catalogue.rows("train"))
    catalogue, examples = embed_readable(
        model, catalogue.take(_pool(catalogue.labels, count, rng)), skip_bad_images, False
    )
    given, hierarchy = to_complete(catalogue.labels), catalogue.labels.hierarchy
    require(len(given.unlabelled(-1)), "Every training image has a finest label. Add others with --images.")
    classify = _under_new_names(classifier_for(model, hierarchy), hierarchy, reading.get("rename"))
    weights, views = np.ones(len(given)), model.embedder.views
    projection = fit_projection(examples.features, given, weights, views, HeadSettings.components, rng)
    if isinstance(model.network.head, LinearHead):
        projection.lengths = model.network.head.projection.lengths.cpu()
    chosen = next_to_label(classify, projection, replace(examples, labels=given), count, model.meta.seed)
    decoder, suggestions = Decoder(hierarchy), []
    for some, log_probs in predict(classify, examples.features, chosen):
        probs = decoder.within(log_probs, torch.from_numpy(given.values[chosen[some]]))
        for row, *top in zip(chosen[some], *probs.topk(min(3, probs.shape[1])), strict=True):
            candidates = [(hierarchy.paths[-1][at], float(prob)) for prob, at in zip(*top, strict=True) if prob > 0]
            suggestions.append(Suggestion(catalogue.images[row], candidates[0][0][0], given.path(row), candidates))
    return sorted(suggestions, key=lambda found: (found.candidates[0][0], found.image))


def _pool(labels: LabelTable, count: int, rng: np.random.Generator) -> np.ndarray:
    """Of very many images, a sample is enough to choose from. It keeps the first labels of every class."""
    given = to_complete(labels)
    done = given.labelled(-1)
    done = done[first_of_each(given.values[done, -1], _POOL, rng)]
    return np.union1d(done, rng.permutation(given.unlabelled(-1))[: max(_POOL, 2 * count)])


def _under_new_names(classify: Classify, hierarchy: Hierarchy, rename: str | Path | None) -> Classify:
    """Move the probability of each class that the user's table renames or merges to its heir."""
    heirs = heirs_of(hierarchy, read_renames(existing(rename))) if rename else {}

    def renamed(features: Tensor) -> Tensor:
        log_probs = classify(features)
        for old, new in heirs.items():
            log_probs[:, new] = log_probs[:, [old, new]].logsumexp(dim=1)
            log_probs[:, old] = -torch.inf
        return log_probs

    return renamed


def audit(
    model: ModelOrPath, labels: Labels | Sequence[Labels], *, skip_bad_images: bool = False, **reading: Any
) -> list[Suspect]:
    """Rank every label, the most doubtful first. `reading` is as for `evaluate`."""
    model = Model.of(model)
    catalogue = read_for(model, labels, **reading)
    catalogue, examples = embed_readable(model, catalogue.take(_to_audit(catalogue, model.meta.seed)), skip_bad_images)
    labelled, hierarchy = examples.labels.labelled(0), catalogue.labels.hierarchy
    require(len(labelled) > 1, "An audit needs at least two labelled images.")
    if not (model.meta.head or model.meta.model.get("frozen")):
        advice = "This backbone may have learnt wrong labels by heart. A model from the frozen recipe finds more."
        warnings.warn(advice, Notice, stacklevel=2)
    issues = find_label_issues(_fitter_of(model, hierarchy), examples)
    if untested := int((issues.depth[labelled] == 0).sum()):
        message = f"{untested:,} labels cannot be tested, since their class has no label outside their group of photos."
        warnings.warn(message, Notice, stacklevel=2)
    suspects, given, paths, carried = [], catalogue.labels.as_given(), hierarchy.paths, hierarchy.carried_levels()
    for row in labelled[np.argsort(-issues.score[labelled], kind="stable")].tolist():
        depth = issues.depth[row]
        own, theirs = float(issues.label_probability[row]), float(issues.rival_probability[row])
        rival = paths[depth - 1][issues.rival[row]] if depth else ()
        rival = rival[: len(rival) - carried[issues.rival[row]]] if len(rival) == len(paths) else rival
        suspects.append(Suspect(catalogue.images[row], catalogue.place(row), given.path(row), own, rival, theirs))
    return suspects


def _fitter_of(model: Model, hierarchy: Hierarchy) -> HeadFitter:
    """Return what fitted the model's head, for a tree that may have more classes. Those get the mean of the names."""
    head, notes, names = model.network.head, model.meta.head, {}
    if not (notes and isinstance(head, LinearHead)):
        return HeadFitter(model.embedder.views, seed=model.meta.seed).fixed()
    for view, known in head.names.items():
        names[view] = known.mean(dim=0).cpu().repeat(hierarchy.sizes[-1], 1)
        names[view][model_columns(model, hierarchy)] = known.cpu()
    # The settings of a head from before version 4 had other meanings.
    settings = HeadSettings(**(notes.temperature and model.meta.config["model"].get("head")) or {})
    if notes.temperature:
        settings = replace(settings, unlabelled_weight=notes.unlabelled_weight, temperature=notes.temperature)
    return HeadFitter(model.embedder.views, names, settings, model.meta.seed, notes.uses_unlabelled).fixed()


def _to_audit(catalogue: Catalogue, seed: int) -> np.ndarray:
    """Every labelled image. Few labels make a weak judge, so readable unlabelled images make up the number."""
    labelled = catalogue.labels.labelled(0)
    others = np.random.default_rng(seed).permutation(np.setdiff1d(catalogue.rows("train"), labelled))
    others = others[: max(_AUDIT_IMAGES - len(labelled), 0)]
    readable = set(inspect_images(catalogue.take(others), find_groups=False)[0].images) if len(others) else ()
    return np.union1d(labelled, others[[catalogue.images[row] in readable for row in others]])
