"""Scoring a model on a user's labels."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.apis.predictor import Predictor
from hiermatch_mm.artifacts.privacy import label_marks, mark
from hiermatch_mm.datasets.inspection import readable
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation.answers import score_answers
from hiermatch_mm.evaluation.folds import Classify, in_batches
from hiermatch_mm.evaluation.scores import score_batches
from hiermatch_mm.labels import Catalogue, Labels, as_list, read_catalogue
from hiermatch_mm.structures import Hierarchy


def read_for(predictor: Predictor, labels: Labels | Sequence[Labels], **reading: Any) -> Catalogue:
    """Read labels against the model's own tree, which they may add classes to."""
    return read_catalogue(as_list(labels), taxonomy=predictor.hierarchy, **reading)


def embed_readable(predictor: Predictor, catalogue: Catalogue, skip_bad_images: bool) -> tuple[Catalogue, Tensor]:
    """Check the images, and return those that can be read, with their features."""
    catalogue = readable(catalogue, skip_bad_images)
    for notice in catalogue.problems.notices:
        warnings.warn(notice, Notice, stacklevel=1)
    return catalogue, predictor.embedder.embed(catalogue.images)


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


def evaluate(
    predictor: Predictor,
    labels: Labels | Sequence[Labels],
    *,
    split: str | None = None,
    accuracy: float = 0.9,
    skip_bad_images: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Score each level on the images labelled at that level. `reading` is `images`, `levels` or `unknown`.

    `split` is "train", "val", "test" or "all": by default "test" if the labels have one, and else all.
    Images of classes that the model does not know count as mistakes.
    """
    threshold = predictor.threshold(accuracy)
    catalogue = read_for(predictor, labels, **reading)
    split = split or ("test" if len(catalogue.rows("test")) else "all")
    trained_on = label_marks(predictor.meta)
    if split in ("train", "all") and any(mark(source.path) in trained_on for source in catalogue.sources):
        warnings.warn("The model was trained on these labels, so this score flatters it.", Notice, stacklevel=2)
    rows = catalogue.labels.labelled(0)
    rows = rows if split == "all" else np.intersect1d(rows, catalogue.rows(split))
    catalogue, features = embed_readable(predictor, catalogue.take(rows), skip_bad_images)
    hierarchy = catalogue.labels.hierarchy
    require(len(features), f"There are no labelled images to score in the split '{split}'.")
    if new := sorted(set(hierarchy.paths[-1]) - set(predictor.hierarchy.paths[-1])):
        message = f"The model lacks {len(new):,} of the classes, such as {' > '.join(new[0])}. They count as mistakes."
        warnings.warn(message, Notice, stacklevel=2)

    scores, guesses = score_batches(catalogue.labels, in_batches(classifier_for(predictor, hierarchy), features))
    reached, (unanswered, *shares) = score_answers(guesses, threshold)
    by_level = dict(zip(predictor.levels, shares, strict=True))
    answers = {"target": 100 * accuracy, "accuracy": reached, "share_by_level": by_level, "unanswered": unanswered}
    return {"split": split, **scores, "answers": answers}
