"""Using a trained model."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hiermatch_mm.artifacts.model_folder import open_model
from hiermatch_mm.devices import choose_device
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation.answers import Thresholds, novelty
from hiermatch_mm.evaluation.calibration import calibrate, familiar_from
from hiermatch_mm.evaluation.drift import describe_drift
from hiermatch_mm.evaluation.trials import Trials
from hiermatch_mm.features.content import version_of
from hiermatch_mm.features.embedder import Embedded, Embedder
from hiermatch_mm.features.model import restore_model, restore_reader
from hiermatch_mm.images.decode import Picture
from hiermatch_mm.labels.locate import describe_passed_over, walk_images

_NO_LABELS = (
    "The model has seen no label, so nothing says how often it is right. It names classes, but gives no answers."
)


@dataclass(frozen=True)
class Prediction:
    """What the model says about one image. If the image cannot be read, only `error` is set.

    Attributes:
        image: Its path. An image in memory is called by its position among the inputs, as in "#0".
        names: A class for each level, coarse to fine. Together they are a path in the tree.
        confidence: The model's probability for each of them.
        answer: The deepest of them that has evidence, and is sure enough for the target accuracy, if any is.
        novelty: From 0 to 1. Above a half, the image is unlike every known class.
    """

    image: str
    names: tuple[str, ...] = ()
    confidence: tuple[float, ...] = ()
    answer: str | None = None
    answer_level: str | None = None
    error: str | None = None
    novelty: float | None = None


class Predictor:
    """A model from a model folder, a work folder or a checkpoint, on `device` or else a GPU if one works.

    Attributes:
        hierarchy: Its levels and classes.
        trials: How it read labelled images that it was not trained on, if it has any.
        trained_on: The content numbers of its labelled training files, if it knows them.
        version: Changes if the file of its weights does.
    """

    def __init__(self, model: str | Path, device: str | None = None) -> None:
        self.path, checkpoint = open_model(model)
        self.version = version_of(self.path.resolve())
        self.device = choose_device(device)
        self.model = restore_model(checkpoint, self.path).to(self.device)
        self.embedder = Embedder(self.model.encoders, self.device, self.model.amp)
        self.meta = checkpoint["meta"]
        self.hierarchy = self.model.hierarchy
        self.reader = restore_reader(checkpoint, self.embedder.spans)
        self.trials = Trials.from_checkpoint(checkpoint)
        self.trained_on = checkpoint["trained_on"].numpy() if "trained_on" in checkpoint else None

    @property
    def levels(self) -> tuple[str, ...]:
        return self.hierarchy.levels

    def predict(
        self, paths: Picture | Iterable[Picture], accuracy: float = 0.9, closed_set: bool = False
    ) -> Iterator[Prediction]:
        """Yield a prediction for each file, each image under each folder, each PIL image and each array, in order.

        An array is RGB `[height, width, 3]`, grey `[height, width]` or a batch `[n, height, width, channels]`,
        of uint8 or of floats from 0 to 1. `closed_set` says that every image is of a known class, so that novelty
        withholds no answer. After the last prediction, a `Notice` says if the images look unlike the training ones.
        """
        thresholds = self.thresholds(accuracy, closed_set)
        is_one = isinstance(paths, str | Path | Image.Image) or (
            isinstance(paths, np.ndarray) and paths.dtype.kind not in "OU"
        )
        batches = self.embedder.stream(expand([paths] if is_one else paths))  # type: ignore[arg-type, list-item]
        return self.watching_for_drift(self.read(batches, thresholds))

    def thresholds(self, accuracy: float, closed_set: bool = False) -> Thresholds:
        """What an answer needs. Warns with a `Notice` if that could not be calibrated."""
        thresholds, caveat = calibrate(self.trials, accuracy, closed_set)
        if self.trials is None and not self.meta["labels"]["training"]["labelled"][0]:
            thresholds, caveat = Thresholds(math.inf), _NO_LABELS
        if caveat:
            warnings.warn(caveat, Notice, stacklevel=3)
        return thresholds

    @torch.inference_mode()
    def log_probs(self, features: Tensor) -> Tensor:
        """Map what `embedder` gives, `[n, features]`, to `[n, finest classes]` on the CPU."""
        return self.model.classify(features.to(self.device)).cpu()

    def read(self, batches: Iterable[Embedded], thresholds: Thresholds) -> Iterator[Prediction]:
        positions, familiar = count(), familiar_from(self.trials)
        for batch in batches:
            features = torch.from_numpy(batch.features)
            reading = self.reader(features, self.log_probs(features))
            columns = (
                reading.paths[:, -1],
                reading.confidence,
                thresholds.depths(reading),
                novelty(reading.likeness, familiar),
            )
            for row, (finest, sure, depth, new) in enumerate(zip(*map(Tensor.tolist, columns), strict=True)):
                position, picture = next(positions), batch.pictures[row]
                image = picture if isinstance(picture, str) else f"#{position}"
                if row in batch.errors:
                    yield Prediction(image, error=batch.errors[row].cause)
                else:
                    names = self.hierarchy.paths[-1][finest]
                    answer, level = (names[depth - 1], self.levels[depth - 1]) if depth else (None, None)
                    yield Prediction(image, names, tuple(sure), answer, level, novelty=None if math.isnan(new) else new)

    def watching_for_drift(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        seen: Counter[bool] = Counter()
        for found in predictions:
            if found.novelty is not None:
                seen[found.novelty > 0.5] += 1
            yield found
        if drift := describe_drift(seen[True], seen.total(), self.trials):
            warnings.warn(drift, Notice, stacklevel=2)


def expand(paths: Iterable[Picture]) -> Iterator[Picture]:
    """Yield single pictures, for folders and batches too."""
    for item in paths:
        if isinstance(item, np.ndarray):
            yield from item if item.ndim == 4 else [item]
            continue
        if isinstance(item, Image.Image):
            with suppress(Exception):  # here, since Pillow cannot load one file on two threads; its error comes later
                item.load()
            yield item
            continue
        require(
            isinstance(item, str | os.PathLike), f"Give paths, PIL images or NumPy arrays, not a {type(item).__name__}."
        )
        if os.path.isdir(path := str(item)):
            passed_over: Counter[str] = Counter()
            yield from walk_images(path, passed_over)
            for notice in describe_passed_over(path, passed_over):
                warnings.warn(notice, Notice, stacklevel=1)
        else:
            yield path
