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
from hiermatch_mm.datasets.decode import Picture
from hiermatch_mm.devices import choose_device
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation import Decoder, Guesses
from hiermatch_mm.evaluation.answers import answer_depths, calibrate
from hiermatch_mm.features.embedder import Embedded, Embedder
from hiermatch_mm.features.model import restore_model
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
        answer: The deepest of them that is sure enough for the target accuracy, if any is.
    """

    image: str
    names: tuple[str, ...] = ()
    confidence: tuple[float, ...] = ()
    answer: str | None = None
    answer_level: str | None = None
    error: str | None = None


class Predictor:
    """A model from a model folder, a work folder or a checkpoint, on `device` or else a GPU if one works.

    Attributes:
        hierarchy: Its levels and classes.
        held_out: Its predictions for labelled images that it was not trained on, if it has any.
    """

    def __init__(self, model: str | Path, device: str | None = None) -> None:
        self.path, checkpoint = open_model(model)
        self.device = choose_device(device)
        self.model = restore_model(checkpoint, self.path).to(self.device)
        self.embedder = Embedder(self.model.encoders, self.device, self.model.amp)
        self.meta = checkpoint["meta"]
        self.hierarchy = self.model.hierarchy
        self.held_out = Guesses.from_tensors(checkpoint["held_out"]) if "held_out" in checkpoint else None
        self._decoder = Decoder(self.hierarchy)

    @property
    def levels(self) -> tuple[str, ...]:
        return self.hierarchy.levels

    def predict(self, paths: Picture | Iterable[Picture], accuracy: float = 0.9) -> Iterator[Prediction]:
        """Yield a prediction for each file, each image under each folder, each PIL image and each array, in order.

        An array is RGB `[height, width, 3]`, grey `[height, width]` or a batch `[n, height, width, channels]`,
        of uint8 or of floats from 0 to 1.
        """
        threshold, positions = self.threshold(accuracy), count()
        is_one = isinstance(paths, str | Path | Image.Image) or (
            isinstance(paths, np.ndarray) and paths.dtype.kind not in "OU"
        )
        batches = self.embedder.stream(_expand([paths] if is_one else paths))  # type: ignore[arg-type, list-item]
        return (row for batch in batches for row in self._rows(batch, positions, threshold))

    def threshold(self, accuracy: float) -> float:
        """The confidence that an answer needs. Warns with a `Notice` if it could not be calibrated."""
        threshold, caveat = calibrate(self.held_out, accuracy)
        if self.held_out is None and not self.meta["labels"]["training"]["labelled"][0]:
            threshold, caveat = math.inf, _NO_LABELS
        if caveat:
            warnings.warn(caveat, Notice, stacklevel=3)
        return threshold

    @torch.inference_mode()
    def log_probs(self, features: Tensor) -> Tensor:
        """Map what `embedder` gives, `[n, features]`, to `[n, finest classes]` on the CPU."""
        return self.model.classify(features.to(self.device)).cpu()

    def _rows(self, batch: Embedded, positions: Iterator[int], threshold: float) -> Iterator[Prediction]:
        paths, confidence = self._decoder.answer(self.log_probs(torch.from_numpy(batch.features)))
        images = [
            picture if isinstance(picture, str) else f"#{at}"
            for picture, at in zip(batch.pictures, positions, strict=False)
        ]
        depths = answer_depths(confidence.numpy(), threshold).tolist()
        finest, sure = paths[:, -1].tolist(), confidence.tolist()
        for row, (image, depth) in enumerate(zip(images, depths, strict=True)):
            if row in batch.errors:
                yield Prediction(image, error=batch.errors[row].cause)
            else:
                names = self.hierarchy.paths[-1][finest[row]]
                answer = (names[depth - 1], self.levels[depth - 1]) if depth else (None, None)
                yield Prediction(image, names, tuple(sure[row]), *answer)


def _expand(paths: Iterable[Picture]) -> Iterator[Picture]:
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
