"""Scoring a model on a user's labels."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.apis.model import Model, ModelOrPath
from hiermatch_mm.artifacts.privacy import mark
from hiermatch_mm.errors import Notice, did_you_mean, require
from hiermatch_mm.estimators.answers import Thresholds
from hiermatch_mm.estimators.calibration_set import NEW_CLASS, CalibrationSet
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import Classify, in_batches
from hiermatch_mm.evaluation.whole_tree import score
from hiermatch_mm.images.inspection import readable
from hiermatch_mm.labels import Catalogue, Labels, as_list, read_catalogue
from hiermatch_mm.labels.records import PARTS
from hiermatch_mm.structures import UNKNOWN, Hierarchy


def read_for(model: Model, labels: Labels | Sequence[Labels], **reading: Any) -> Catalogue:
    """Read labels against the model's own tree, which they may add classes to."""
    return read_catalogue(as_list(labels), taxonomy=model.hierarchy, **reading)


def embed_readable(
    model: Model, catalogue: Catalogue, skip_bad_images: bool, find_groups: bool = True
) -> tuple[Catalogue, Examples]:
    """Check the images, and return those that can be read, with their features."""
    catalogue, grouping = readable(catalogue, skip_bad_images, find_groups)
    for notice in catalogue.problems.notices:
        warnings.warn(notice, Notice, stacklevel=1)
    return catalogue, Examples(model.embedder.embed_many(catalogue.images), catalogue.labels, grouping.provenance)


def model_columns(model: Model, hierarchy: Hierarchy) -> list[int]:
    """Return where the model's finest classes are in a tree that may have more."""
    position = {path: at for at, path in enumerate(hierarchy.paths[-1])}
    return [position[path] for path in model.hierarchy.paths[-1]]


def classifier_for(model: Model, hierarchy: Hierarchy) -> Classify:
    """Return the model's head over that tree's finest classes. Those that it lacks get no probability."""
    columns = model_columns(model, hierarchy)

    def classify(features: Tensor) -> Tensor:
        log_probs = torch.full((len(features), hierarchy.sizes[-1]), -torch.inf)
        log_probs[:, columns] = model.log_probs(features)
        return log_probs

    return classify


def was_trained_on(model: Model, examples: Examples) -> np.ndarray:
    """Return whether each file, under any name, was among the model's labelled training images."""
    return np.isin(examples.provenance.contents, () if model.meta.trained_on is None else model.meta.trained_on)


def calibration_set_of(model: Model, examples: Examples) -> CalibrationSet:
    """Read the images whose labels can judge an answer. Their tree may have classes that the model lacks."""
    columns = []
    for ours, theirs, given in zip(
        model.hierarchy.paths, examples.labels.hierarchy.paths, examples.labels.values.T, strict=True
    ):
        position = {path: at for at, path in enumerate(ours)}
        columns.append(np.array([*(position.get(path, NEW_CLASS) for path in theirs), UNKNOWN])[given])
    labels, groups = torch.from_numpy(np.stack(columns, axis=1)), torch.from_numpy(examples.provenance.groups)
    parts = [
        CalibrationSet.run(model.reader, features, model.log_probs(features), labels[some], groups[some])
        for some, features in in_batches(examples.features.__getitem__, np.arange(len(examples)))
    ]
    return CalibrationSet.join(parts)


def describe_answers(
    held_out: CalibrationSet, thresholds: Thresholds, levels: Sequence[str], target: float
) -> dict[str, Any]:
    reached, (unanswered, *shares) = held_out.score(thresholds)
    by_level = dict(zip(levels, shares, strict=True))
    return {
        "target": 100 * target,
        "images": len(held_out),
        "accuracy": reached,
        "share_by_level": by_level,
        "unanswered": unanswered,
    }


def evaluate(
    model: ModelOrPath,
    labels: Labels | Sequence[Labels],
    *,
    split: str | None = None,
    accuracy: float = 0.9,
    closed_set: bool = False,
    skip_bad_images: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Score each level on the images labelled at that level.

    `reading` is `images`, `levels`, `unknown`, `group`, `image_path`, `rename` or `folders`, as for `fit`.
    `split` is "train", "val", "test" or "all": by default "test" if the labels have one, and else all.
    Images of classes that the model does not know count as mistakes. `answers` are judged on the `images` whose
    labels go as deep as an answer can.
    """
    splits = (*PARTS, "all")
    require(split is None or split in splits, f"There is no split '{split}'. {did_you_mean(str(split), splits)}")
    model = Model.of(model)
    thresholds = model.thresholds(accuracy, closed_set)
    catalogue = read_for(model, labels, **reading)
    split = split or ("test" if len(catalogue.rows("test")) else "all")
    if split in ("train", "all") and any(mark(source.path) in model.meta.label_marks for source in catalogue.sources):
        warnings.warn("The model was trained on these labels, so this score flatters it.", Notice, stacklevel=2)
    rows = catalogue.labels.labelled(0)
    rows = rows if split == "all" else np.intersect1d(rows, catalogue.rows(split))
    examples = embed_readable(model, catalogue.take(rows), skip_bad_images)[1]
    features, hierarchy = examples.features, catalogue.labels.hierarchy
    require(len(features), f"There are no labelled images to score in the split '{split}'.")
    if seen := was_trained_on(model, examples).sum():
        message = f"The model was trained on {seen:,} of these {len(features):,} photos, so this score flatters it."
        warnings.warn(message, Notice, stacklevel=2)
    if model.hierarchy.sizes[-1] == 1:
        warnings.warn("The model has only one class, and gives it to every photo.", Notice, stacklevel=2)
    if new := sorted(set(hierarchy.paths[-1]) - set(model.hierarchy.paths[-1])):
        message = f"The model lacks {len(new):,} of the classes, such as {' > '.join(new[0])}. They count as mistakes."
        warnings.warn(message, Notice, stacklevel=2)

    scores = score(classifier_for(model, hierarchy), features, examples.labels, hierarchy, model.meta.top_down)
    answers = describe_answers(calibration_set_of(model, examples), thresholds, model.levels, accuracy)
    return {"split": split, **scores, "answers": answers}
