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

from hiermatch_mm.artifacts.metadata import Metadata
from hiermatch_mm.artifacts.model_folder import open_model
from hiermatch_mm.devices import choose_device
from hiermatch_mm.encoders.content import version_of
from hiermatch_mm.encoders.embedder import Embedded, Embedder
from hiermatch_mm.encoders.network import restore
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.estimators.answers import Reader, Thresholds, novelty
from hiermatch_mm.estimators.calibration import Calibrator
from hiermatch_mm.estimators.drift import describe_drift
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.images.decode import Picture
from hiermatch_mm.labels.locate import describe_passed_over, walk_images
from hiermatch_mm.structures import Sample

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


class Model:
    """Encoders, a head, a novelty detector and a calibrator, on `device` or else a GPU if one works.

    Args:
        model: A model folder, a work folder or a checkpoint.

    Attributes:
        hierarchy: Its levels and classes.
        version: Changes if the file of its weights does.
    """

    def __init__(self, model: str | Path, device: str | None = None) -> None:
        require(isinstance(model, str | os.PathLike), f"Give a model or its path, not a {type(model).__name__}.")
        self.source = Path(model).expanduser().absolute()
        self.path, checkpoint = open_model(model)
        self.version = version_of(self.path.resolve())
        self.device, self.meta = choose_device(device), Metadata.of(checkpoint)
        self.hierarchy = self.meta.hierarchy
        self.network, novelty_detector = restore(checkpoint, self.path)
        self.embedder = Embedder(self.network.to(self.device).encoders, self.device, self.network.amp)
        self.reader = Reader(Decoder(self.hierarchy, self.meta.top_down), self.meta.labels_per_class, novelty_detector)
        self.calibrator = Calibrator(self.meta.calibration_set)

    @classmethod
    def of(cls, model: "Model | str | Path") -> "Model":
        return model if isinstance(model, Model) else cls(model)

    @property
    def levels(self) -> tuple[str, ...]:
        return self.hierarchy.levels

    def predict(
        self, paths: Picture | Iterable[Picture], accuracy: float = 0.9, closed_set: bool = False
    ) -> Iterator[Prediction]:
        """Yield a prediction for each file, image under a folder, `Sample`, PIL image and array, in order.

        An array is RGB `[height, width, 3]`, grey `[height, width]` or a batch `[n, height, width, channels]`,
        of uint8 or of floats from 0 to 1. `closed_set` says that every image is of a known class, so that novelty
        withholds no answer. After the last prediction, a `Notice` says if the images look unlike the training ones.
        """
        thresholds = self.thresholds(accuracy, closed_set)
        is_one = isinstance(paths, str | Path | Sample | Image.Image) or (
            isinstance(paths, np.ndarray) and paths.dtype.kind not in "OU"
        )
        batches = self.embedder.stream(expand([paths] if is_one else paths))  # type: ignore[arg-type, list-item]
        return self.watching_for_drift(self.read(batches, thresholds))

    def thresholds(self, accuracy: float, closed_set: bool = False) -> Thresholds:
        """What an answer needs. Warns with a `Notice` if that could not be calibrated."""
        thresholds, caveat = self.calibrator.thresholds(accuracy, closed_set)
        if self.calibrator.held_out is None and not self.meta.labelled[0]:
            thresholds, caveat = Thresholds(math.inf), _NO_LABELS
        if caveat:
            warnings.warn(caveat, Notice, stacklevel=3)
        return thresholds

    @torch.inference_mode()
    def log_probs(self, features: Tensor) -> Tensor:
        """Map what `embedder` gives, `[n, features]`, to `[n, finest classes]` on the CPU."""
        return self.network.head(features.to(self.device)).cpu()

    def read(self, batches: Iterable[Embedded], thresholds: Thresholds) -> Iterator[Prediction]:
        positions, familiar = count(), self.calibrator.familiar
        for batch in batches:
            features = torch.from_numpy(batch.features)
            reading = self.reader(features, self.log_probs(features))
            columns = (
                reading.paths[:, -1],
                reading.confidence,
                thresholds.depths(reading),
                novelty(reading.similarity, familiar),
            )
            for row, (finest, sure, depth, new) in enumerate(zip(*map(Tensor.tolist, columns), strict=True)):
                position, picture = next(positions), batch.pictures[row]
                picture = str(picture.path) if isinstance(picture, Sample) else picture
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
        if drift := describe_drift(seen[True], seen.total(), self.calibrator):
            warnings.warn(drift, Notice, stacklevel=2)


Predictor = Model
ModelOrPath = Model | str | Path


def path_of(model: ModelOrPath) -> Path:
    """Return the folder or checkpoint that it was opened from."""
    return model.source if isinstance(model, Model) else Path(model)


def expand(paths: Iterable[Picture]) -> Iterator[Picture]:
    """Yield single pictures, for folders and batches too."""
    for item in paths:
        if isinstance(item, np.ndarray):
            yield from item if item.ndim == 4 else [item]
            continue
        if isinstance(item, Sample):
            yield item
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
