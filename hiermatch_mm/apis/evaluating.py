"""Scoring a model on a user's labels."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.apis.predictor import Predictor
from hiermatch_mm.apis.privacy import label_marks, mark
from hiermatch_mm.datasets import ImageSet
from hiermatch_mm.datasets.file_images import FileImages
from hiermatch_mm.datasets.photos import Catalogue, read_catalogue
from hiermatch_mm.datasets.photos.inspection import readable
from hiermatch_mm.engine.embedding import embed
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation.answers import score_answers
from hiermatch_mm.evaluation.scores import score_batches
from hiermatch_mm.progress import prefetched, progress_bar

Labels = str | Path | Sequence[str | Path]


def read_for(predictor: Predictor, labels: Labels, **reading: Any) -> Catalogue:
    """Read labels against the model's own tree, which they may add classes to."""
    files = [labels] if isinstance(labels, str | Path) else labels
    return read_catalogue(files, taxonomy=predictor.hierarchy, **reading)


def open_images(predictor: Predictor, catalogue: Catalogue, skip_bad_images: bool) -> tuple[Catalogue, ImageSet]:
    """Check the images, and return those that can be read: as features, if the model is frozen."""
    catalogue = readable(catalogue, skip_bad_images)
    for notice in catalogue.problems.notices:
        warnings.warn(notice, Notice, stacklevel=1)
    images = ImageSet(FileImages(catalogue.images, predictor.model.image_shape), catalogue.labels)
    return catalogue, embed(predictor.model, images) if predictor.model.classifier.frozen else images


def log_probs_of(predictor: Predictor, images: ImageSet) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield rows, and their log-probabilities over the set's finest classes. Those the model lacks get none."""
    position = {path: at for at, path in enumerate(images.hierarchy.paths[-1])}
    columns = [position[path] for path in predictor.hierarchy.paths[-1]]
    batches = np.split(np.arange(len(images)), range(predictor.batch_size, len(images), predictor.batch_size))
    overlap = predictor.device.type != "cpu"
    with progress_bar("Predicting", len(images)) as advance:
        for rows, loaded in prefetched(lambda rows: images.images.load(images.indices[rows]), batches, overlap):
            log_probs = torch.full((len(rows), len(position)), -torch.inf)
            log_probs[:, columns] = predictor.log_probs(loaded)
            yield rows, log_probs
            advance(len(rows))


def evaluate(
    predictor: Predictor,
    labels: Labels,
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
    catalogue, images = open_images(predictor, catalogue.take(rows), skip_bad_images)
    require(len(images), f"There are no labelled images to score in the split '{split}'.")
    if new := sorted(set(images.hierarchy.paths[-1]) - set(predictor.hierarchy.paths[-1])):
        message = f"The model lacks {len(new):,} of the classes, such as {' > '.join(new[0])}. They count as mistakes."
        warnings.warn(message, Notice, stacklevel=2)

    scores, guesses = score_batches(images, log_probs_of(predictor, images))
    reached, (unanswered, *shares) = score_answers(guesses, threshold)
    by_level = dict(zip(predictor.levels, shares, strict=True))
    answers = {"target": 100 * accuracy, "accuracy": reached, "share_by_level": by_level, "unanswered": unanswered}
    return {"split": split, **scores, "answers": answers}
