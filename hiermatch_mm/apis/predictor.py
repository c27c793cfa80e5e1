"""Using a trained model."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.apis.model_folder import open_model
from hiermatch_mm.datasets.decode import BadImageError, read_image
from hiermatch_mm.datasets.photos.locate import describe_passed_over, walk_images
from hiermatch_mm.engine.device import choose_device
from hiermatch_mm.engine.saved_model import rebuild
from hiermatch_mm.errors import Notice
from hiermatch_mm.evaluation import Decoder, Guesses
from hiermatch_mm.evaluation.answers import answer_depths, calibrate
from hiermatch_mm.progress import prefetched


@dataclass(frozen=True)
class Prediction:
    """What the model says about one image. If the image cannot be read, only `error` is set.

    Attributes:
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
        self.model = rebuild(checkpoint, self.path).to(self.device)
        self.meta = checkpoint["meta"]
        self.hierarchy = self.model.hierarchy
        self.held_out = Guesses.from_tensors(checkpoint["held_out"]) if "held_out" in checkpoint else None
        self._decoder = Decoder(self.hierarchy)
        self.batch_size = 16 if self.model.image_shape[1] > 64 else 128

    @property
    def levels(self) -> tuple[str, ...]:
        return self.hierarchy.levels

    def predict(self, paths: str | Path | Iterable[str | Path], accuracy: float = 0.9) -> Iterator[Prediction]:
        """Yield a prediction for each image file, and each image under each folder, as they are read."""
        threshold = self.threshold(accuracy)
        images = _expand([paths] if isinstance(paths, str | Path) else paths)
        batches = iter(lambda: list(islice(images, self.batch_size)), [])
        loading = prefetched(self._load, batches, overlap=self.device.type != "cpu")
        return (row for batch, loaded in loading for row in self._rows(batch, *loaded, threshold))

    def threshold(self, accuracy: float) -> float:
        """The confidence that an answer needs. Warns with a `Notice` if it could not be calibrated."""
        threshold, caveat = calibrate(self.held_out, accuracy)
        if caveat:
            warnings.warn(caveat, Notice, stacklevel=3)
        return threshold

    @torch.inference_mode()
    def log_probs(self, images: Tensor) -> Tensor:
        """Map uint8 `[n, *image_shape]`, or features `[n, features]`, to `[n, finest classes]` on the CPU."""
        inputs, classifier = self.model.data_preprocessor.for_test(images.to(self.device)), self.model.classifier
        return (classifier.classify(inputs) if inputs.ndim == 2 else classifier(inputs))[-1].cpu()

    def _load(self, paths: Sequence[str]) -> tuple[Tensor, dict[int, str]]:
        images, errors = np.zeros((len(paths), *self.model.image_shape), dtype=np.uint8), {}
        for row, path in enumerate(paths):
            try:
                images[row] = read_image(path, self.model.image_shape)
            except BadImageError as error:
                errors[row] = error.cause
        return torch.from_numpy(images), errors

    def _rows(
        self, images: list[str], pixels: Tensor, errors: dict[int, str], threshold: float
    ) -> Iterator[Prediction]:
        paths, confidence = self._decoder.answer(self.log_probs(pixels))
        depths = answer_depths(confidence.numpy(), threshold).tolist()
        finest, sure = paths[:, -1].tolist(), confidence.tolist()
        for row, (image, depth) in enumerate(zip(images, depths, strict=True)):
            if row in errors:
                yield Prediction(image, error=errors[row])
            else:
                names = self.hierarchy.paths[-1][finest[row]]
                answer = (names[depth - 1], self.levels[depth - 1]) if depth else (None, None)
                yield Prediction(image, names, tuple(sure[row]), *answer)


def _expand(paths: Iterable[str | Path]) -> Iterator[str]:
    for path in map(str, paths):
        if os.path.isdir(path):
            passed_over: Counter[str] = Counter()
            yield from walk_images(path, passed_over)
            for notice in describe_passed_over(path, passed_over):
                warnings.warn(notice, Notice, stacklevel=1)
        else:
            yield path
