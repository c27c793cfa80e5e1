"""Advice on labels: which to get next, and which are probably wrong."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.apis.evaluating import classifier_for, embed_readable, model_columns, read_for
from hiermatch_mm.apis.predictor import Predictor
from hiermatch_mm.datasets.split import first_of_each
from hiermatch_mm.engine.allocator import return_large_blocks
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.folds import Classify, as_taught, in_batches, make_folds
from hiermatch_mm.evaluation.selection import Doubts, choose_varied, need_for_label, to_complete, within_label
from hiermatch_mm.features.assessment import Examples
from hiermatch_mm.features.head import RidgeHead, is_large
from hiermatch_mm.features.linear import unit_features
from hiermatch_mm.features.model import FrozenModel, is_frozen
from hiermatch_mm.features.on_disk import take
from hiermatch_mm.images.inspection import inspect_images
from hiermatch_mm.labels import Catalogue, Labels
from hiermatch_mm.progress import progress_bar
from hiermatch_mm.structures import LabelTable

MAX_SUGGESTIONS = 10_000
_AUDIT_FOLDS, _AUDIT_IMAGES, _POOL = 5, 5000, 8000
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
    predictor: Predictor,
    labels: Labels | Sequence[Labels],
    count: int = 200,
    *,
    skip_bad_images: bool = False,
    **reading: Any,
) -> list[Suggestion]:
    """Pick the training images whose finest label would help most, by group. `reading` is as for `evaluate`."""
    require(0 < count <= MAX_SUGGESTIONS, f"The number of suggestions must be from 1 to {MAX_SUGGESTIONS:,}.")
    catalogue = read_for(predictor, labels, **reading)
    catalogue = catalogue.take(catalogue.rows("train"))
    catalogue, examples = embed_readable(
        predictor, catalogue.take(_pool(catalogue.labels, count)), skip_bad_images, False
    )
    features, given, hierarchy = (
        examples.features[np.arange(len(examples.labels))],
        to_complete(catalogue.labels),
        catalogue.labels.hierarchy,
    )
    require(len(given.unlabelled(-1)), "Every training image has a finest label. Add others with --images.")
    classify, decoder, suggestions = _under_new_names(predictor, examples), Decoder(hierarchy), []
    chosen = rows_to_label(classify, features, predictor.embedder.spans, given, count)
    for rows, log_probs in in_batches(classify, features, chosen):
        probs = within_label(decoder, log_probs, torch.from_numpy(given.values[rows]))
        for row, *top in zip(rows, *probs.topk(min(3, probs.shape[1])), strict=True):
            candidates = [(hierarchy.paths[-1][at], float(prob)) for prob, at in zip(*top, strict=True) if prob > 0]
            suggestions.append(Suggestion(catalogue.images[row], candidates[0][0][0], given.path(row), candidates))
    return sorted(suggestions, key=lambda found: (found.candidates[0][0], found.image))


def _pool(labels: LabelTable, count: int) -> np.ndarray:
    """Of very many images, a sample is enough to choose from. It keeps the first labels of every class."""
    rng, given = np.random.default_rng(0), to_complete(labels)
    done = given.labelled(-1)
    done = done[first_of_each(given.values[done, -1], _POOL, rng)]
    return np.union1d(done, rng.permutation(given.unlabelled(-1))[: max(_POOL, 2 * count)])


def _under_new_names(predictor: Predictor, examples: Examples) -> Classify:
    """Return the model's head, with the probability of each class that was renamed or merged moved to its heir.

    Such a class has lost all its labels, and the labelled images that the model takes for it have another.
    """
    labels, classify = examples.labels, classifier_for(predictor, examples.labels.hierarchy)
    then, now = np.zeros(labels.hierarchy.sizes[-1]), labels.per_class()[-1]
    then[model_columns(predictor, labels.hierarchy)] = predictor.meta["labels_per_class"][-1]
    votes: dict[int, Counter[int]] = {old: Counter() for old in np.flatnonzero((then > 0) & (now == 0)).tolist()}
    for rows, log_probs in in_batches(classify, examples.features, labels.labelled(-1)) if votes else ():
        for old, new in zip(log_probs.argmax(dim=1).tolist(), labels.values[rows, -1].tolist(), strict=True):
            if old in votes:
                votes[old][new] += 1
    heirs = {
        old: new
        for old, cast in votes.items()
        for new, count in cast.most_common(1)
        if 2 * count >= min(then[old], now[new])
    }

    def renamed(features: Tensor) -> Tensor:
        log_probs = classify(features)
        for old, new in heirs.items():
            log_probs[:, new], log_probs[:, old] = log_probs[:, [old, new]].logsumexp(dim=1), -torch.inf
        return log_probs

    return renamed


def rows_to_label(
    classify: Classify, features: Tensor, spans: Sequence[slice], labels: LabelTable, count: int
) -> np.ndarray:
    """Return the rows that `suggest` picks. `spans` are each encoder's columns of the features."""
    decoder = Decoder(labels.hierarchy)
    open_rows, unseen = labels.unlabelled(-1), torch.from_numpy(labels.per_class()[-1] == 0).float()
    unseen[torch.from_numpy(labels.hierarchy.carried_levels() > 0)] *= _MAYBE_A_LEAF
    need = [
        need_for_label(within_label(decoder, log_probs, torch.from_numpy(labels.values[rows])), unseen)
        for rows, log_probs in in_batches(classify, features, open_rows)
    ]
    vectors = unit_features(features - features.mean(dim=0), spans) / len(spans) ** 0.5
    candidates, labelled = (vectors[torch.from_numpy(rows)] for rows in (open_rows, labels.labelled(-1)))
    return open_rows[choose_varied(candidates, torch.cat(need), labelled, count)]


def audit(
    predictor: Predictor, labels: Labels | Sequence[Labels], *, skip_bad_images: bool = False, **reading: Any
) -> list[Suspect]:
    """Rank every label, the most doubtful first. `reading` is as for `evaluate`."""
    catalogue = read_for(predictor, labels, **reading)
    catalogue, examples = embed_readable(predictor, catalogue.take(_to_audit(catalogue)), skip_bad_images)
    labelled = examples.labels.labelled(0)
    require(len(labelled) > 1, "An audit needs at least two labelled images.")
    if not (is_frozen(predictor.meta) or predictor.meta["model"].get("frozen")):
        advice = "This backbone may have learnt wrong labels by heart. A model from the frozen recipe finds more."
        warnings.warn(advice, Notice, stacklevel=2)
    paths = catalogue.labels.hierarchy.paths
    names = predictor.model.head.names.cpu() if isinstance(predictor.model, FrozenModel) else None
    if paths[-1] != predictor.hierarchy.paths[-1]:  # new classes have no vector
        names = None
    if is_large(examples.labels):
        return_large_blocks()
    doubts = doubt_labels(RidgeHead(predictor.embedder.spans, names), examples)
    if untested := int((doubts.depth[labelled] == 0).sum()):
        message = f"{untested:,} labels cannot be tested, since their class has no label outside their group of photos."
        warnings.warn(message, Notice, stacklevel=2)
    suspects, given, carried = [], catalogue.labels.as_given(), catalogue.labels.hierarchy.carried_levels()
    for row in labelled[np.argsort(-doubts.score[labelled], kind="stable")].tolist():
        label = given.path(row)
        own, theirs = float(doubts.label_probability[row]), float(doubts.rival_probability[row])
        rival = paths[depth - 1][doubts.rival[row]] if (depth := doubts.depth[row]) else ()
        rival = rival[: len(rival) - carried[doubts.rival[row]]] if len(rival) == len(paths) else rival
        suspects.append(Suspect(catalogue.images[row], catalogue.place(row), label, own, rival, theirs))
    return suspects


def _to_audit(catalogue: Catalogue) -> np.ndarray:
    """Every labelled image. Few labels make a weak judge, so readable unlabelled images make up the number."""
    labelled = catalogue.labels.labelled(0)
    others = np.random.default_rng(0).permutation(np.setdiff1d(catalogue.rows("train"), labelled))
    others = others[: max(_AUDIT_IMAGES - len(labelled), 0)]
    readable = set(inspect_images(catalogue.take(others), find_groups=False)[0].images) if len(others) else ()
    return np.union1d(labelled, others[[catalogue.images[row] in readable for row in others]])


def doubt_labels(head: RidgeHead, examples: Examples) -> Doubts:
    """Weigh each label against the head's out-of-fold predictions."""
    features, labels, size = examples.features, examples.labels, len(examples.labels)
    decoder, doubts = Decoder(labels.hierarchy), Doubts.none(size)
    folds = make_folds(labels, examples.provenance.groups, labels.labelled(0), _AUDIT_FOLDS)
    with progress_bar("Cross-validating", len(folds)) as advance:
        for kept, hidden in folds:
            taught = labels.take(kept)
            testable = as_taught(labels, taught).values
            for rows, log_probs in in_batches(head.classifier(take(features, kept), taught), features, hidden):
                doubts.put(rows, Doubts.weigh(decoder, log_probs, torch.from_numpy(testable[rows])))
            advance(1)
    return doubts
