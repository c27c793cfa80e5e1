"""Scoring a model on a user's labels."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.apis.predictor import Predictor
from hiermatch_mm.artifacts.privacy import label_marks, mark
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation.answers import Thresholds
from hiermatch_mm.evaluation.folds import Classify, in_batches
from hiermatch_mm.evaluation.scores import score_batches
from hiermatch_mm.evaluation.trials import NEW_CLASS, Trials
from hiermatch_mm.features.assessment import Examples
from hiermatch_mm.images.inspection import readable
from hiermatch_mm.labels import Catalogue, Labels, as_list, read_catalogue
from hiermatch_mm.structures import UNKNOWN, Hierarchy


def read_for(predictor: Predictor, labels: Labels | Sequence[Labels], **reading: Any) -> Catalogue:
    """Read labels against the model's own tree, which they may add classes to."""
    return read_catalogue(as_list(labels), taxonomy=predictor.hierarchy, **reading)


def embed_readable(
    predictor: Predictor, catalogue: Catalogue, skip_bad_images: bool, find_groups: bool = True
) -> tuple[Catalogue, Examples]:
    """Check the images, and return those that can be read, with their features."""
    catalogue, grouping = readable(catalogue, skip_bad_images, find_groups)
    for notice in catalogue.problems.notices:
        warnings.warn(notice, Notice, stacklevel=1)
    return catalogue, Examples(predictor.embedder.embed_many(catalogue.images), catalogue.labels, grouping.provenance)


def model_columns(predictor: Predictor, hierarchy: Hierarchy) -> list[int]:
    """Return where the model's finest classes are in a tree that may have more."""
    position = {path: at for at, path in enumerate(hierarchy.paths[-1])}
    return [position[path] for path in predictor.hierarchy.paths[-1]]


def classifier_for(predictor: Predictor, hierarchy: Hierarchy) -> Classify:
    """Return the model's head over that tree's finest classes. Those that it lacks get no probability."""
    columns = model_columns(predictor, hierarchy)

    def classify(features: Tensor) -> Tensor:
        log_probs = torch.full((len(features), hierarchy.sizes[-1]), -torch.inf)
        log_probs[:, columns] = predictor.log_probs(features)
        return log_probs

    return classify


def was_trained_on(predictor: Predictor, examples: Examples) -> np.ndarray:
    """Return whether each file, under any name, was among the model's labelled training images."""
    return np.isin(examples.provenance.contents, () if predictor.trained_on is None else predictor.trained_on)


def trials_of(predictor: Predictor, examples: Examples) -> Trials:
    """Read the images whose labels can judge an answer. Their tree may have classes that the model lacks."""
    columns = []
    for ours, theirs, given in zip(
        predictor.hierarchy.paths, examples.labels.hierarchy.paths, examples.labels.values.T, strict=True
    ):
        position = {path: at for at, path in enumerate(ours)}
        columns.append(np.array([*(position.get(path, NEW_CLASS) for path in theirs), UNKNOWN])[given])
    labels, groups = torch.from_numpy(np.stack(columns, axis=1)), torch.from_numpy(examples.provenance.groups)
    batches = in_batches(predictor.log_probs, examples.features)
    return Trials.join(
        [
            Trials.run(predictor.reader, examples.features[rows], found, labels[rows], groups[rows])
            for rows, found in batches
        ]
    )


def describe_answers(trials: Trials, thresholds: Thresholds, levels: Sequence[str], target: float) -> dict[str, Any]:
    reached, (unanswered, *shares) = trials.score(thresholds)
    by_level = dict(zip(levels, shares, strict=True))
    return {
        "target": 100 * target,
        "images": len(trials),
        "accuracy": reached,
        "share_by_level": by_level,
        "unanswered": unanswered,
    }


def evaluate(
    predictor: Predictor,
    labels: Labels | Sequence[Labels],
    *,
    split: str | None = None,
    accuracy: float = 0.9,
    closed_set: bool = False,
    skip_bad_images: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Score each level on the images labelled at that level.

    `reading` is `images`, `levels`, `unknown`, `group`, `image_path` or `rename`, as for `fit`.
    `split` is "train", "val", "test" or "all": by default "test" if the labels have one, and else all.
    Images of classes that the model does not know count as mistakes. `answers` are judged on the `images` whose
    labels go as deep as an answer can.
    """
    thresholds = predictor.thresholds(accuracy, closed_set)
    catalogue = read_for(predictor, labels, **reading)
    split = split or ("test" if len(catalogue.rows("test")) else "all")
    marks = label_marks(predictor.meta) if predictor.trained_on is None else ()
    if split in ("train", "all") and any(mark(source.path) in marks for source in catalogue.sources):
        warnings.warn("The model was trained on these labels, so this score flatters it.", Notice, stacklevel=2)
    rows = catalogue.labels.labelled(0)
    rows = rows if split == "all" else np.intersect1d(rows, catalogue.rows(split))
    examples = embed_readable(predictor, catalogue.take(rows), skip_bad_images)[1]
    features, hierarchy = examples.features, catalogue.labels.hierarchy
    require(len(features), f"There are no labelled images to score in the split '{split}'.")
    if seen := was_trained_on(predictor, examples).sum():
        message = f"The model was trained on {seen:,} of these {len(features):,} photos, so this score flatters it."
        warnings.warn(message, Notice, stacklevel=2)
    if predictor.hierarchy.sizes[-1] == 1:
        warnings.warn("The model has only one class, and gives it to every photo.", Notice, stacklevel=2)
    if new := sorted(set(hierarchy.paths[-1]) - set(predictor.hierarchy.paths[-1])):
        message = f"The model lacks {len(new):,} of the classes, such as {' > '.join(new[0])}. They count as mistakes."
        warnings.warn(message, Notice, stacklevel=2)

    scores = score_batches(examples.labels, in_batches(classifier_for(predictor, hierarchy), features))[0]
    answers = describe_answers(trials_of(predictor, examples), thresholds, predictor.levels, accuracy)
    return {"split": split, **scores, "answers": answers}
