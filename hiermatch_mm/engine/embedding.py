"""Replaces images by a frozen backbone's features."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.cache import Cache
from hiermatch_mm.datasets import Images, ImageSet
from hiermatch_mm.progress import prefetched, progress_bar

_BATCH = 16
_REVISION = 2  # raise it when a change in decoding or pooling makes old features wrong


class Features:
    """Stands in for a store of images, at the same indices, with the vectors of those that were embedded."""

    def __init__(self, vectors: np.ndarray, images: Images, indices: np.ndarray) -> None:
        self.vectors, self.images = vectors, images
        self._rows = np.full(len(images), len(vectors))
        self._rows[indices] = np.arange(len(indices))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.vectors.shape[1:]

    def __len__(self) -> int:
        return len(self.images)

    def load(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(self.vectors[self._rows[indices]])

    def identities(self, indices: np.ndarray) -> np.ndarray:
        return self.images.identities(indices)

    def version(self, index: int) -> bytes:
        return self.images.version(index)


def embed(model: HierMatch, part: ImageSet) -> ImageSet:
    """Return the set with features in place of images. Only new and changed images are computed."""
    if isinstance(part.images, Features):
        return part
    versions = [part.images.version(index) for index in part.indices.tolist()]
    vectors = np.empty((len(part), model.classifier.num_features), dtype=np.float32)
    with Cache.open(f"features-{_checksum(model)}") as cache:
        missing = []
        for row, version in enumerate(versions):
            if (vector := cache.get(version)) is None:
                missing.append(row)
            else:
                vectors[row] = np.frombuffer(vector, "<f4")
        batches = [missing[start : start + _BATCH] for start in range(0, len(missing), _BATCH)]
        preprocessor = model.data_preprocessor
        overlap = preprocessor.device.type != "cpu"
        with progress_bar("Embedding", len(missing)) as advance, torch.inference_mode():
            for rows, images in prefetched(lambda rows: part.images.load(part.indices[rows]), batches, overlap):
                inputs = preprocessor.for_test(images.to(preprocessor.device))
                vectors[rows] = model.classifier.embed(inputs).cpu().numpy()
                cache.put((versions[row], vectors[row].astype("<f4").tobytes()) for row in rows)
                advance(len(rows))
    return ImageSet(Features(vectors, part.images, part.indices), part.labels, part.indices)


def _checksum(model: HierMatch) -> str:
    """Covers everything that an image's features depend on."""
    preprocessor, classifier = model.data_preprocessor, model.classifier
    transforms = [(type(transform).__name__, vars(transform)) for transform in preprocessor.pipelines["test"]]
    settings = (_REVISION, model.image_shape, preprocessor.statistics, transforms, classifier.amp)
    digest = hashlib.sha256(repr((settings, classifier.architecture)).encode())
    for name, value in classifier.state_dict().items():
        if name.startswith(("backbone.", "neck.")):
            digest.update(value.cpu().contiguous().numpy().tobytes())
    return digest.hexdigest()[:20]
