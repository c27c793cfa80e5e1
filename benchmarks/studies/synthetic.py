"""A large collection with no photos: tiny files whose features are already in the store.

Class means are drawn with the covariance of a real set's class means. An image adds one of that set's real
residuals, under its class's own rotation.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hiermatch_mm.cache import Cache, file_version
from hiermatch_mm.encoders.content import content_keys, version_of
from hiermatch_mm.encoders.loaded import LoadedEncoders
from hiermatch_mm.encoders.store import FeatureStore
from hiermatch_mm.images.signatures import SIGNATURE
from hiermatch_mm.outputs import Output
from hiermatch_mm.registry import MODELS
from hiermatch_mm.reports.spreadsheet import write_csv

LEVELS = ("family", "genus", "species")
_CHUNK, _ROTATIONS, _TESTED = 20_000, 8, 5000


@MODELS.register_module()
class StoredOnly(nn.Module):
    """Stands for an encoder of this width. Nothing is ever embedded with it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.num_features = width

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (images.new_zeros(len(images), self.num_features),)


class Collection:
    """`real` has a set's features, and `classes` their classes."""

    def __init__(self, real: Tensor, classes: np.ndarray, spans: list[slice], size: int) -> None:
        self.spans, self.size, self._generator = spans, size, torch.Generator().manual_seed(0)
        means = torch.stack([real[classes == at].mean(dim=0) for at in np.unique(classes)])
        residuals, centre = real - means[np.unique(classes, return_inverse=True)[1]], means.mean(dim=0)
        mixing = torch.randn(size, len(means), generator=self._generator) / len(means) ** 0.5
        self._means = centre + mixing @ (means - centre)
        self._residuals = torch.stack([residuals @ self._rotation() for _ in range(_ROTATIONS)])

    def sample(self, classes: np.ndarray) -> Tensor:
        rows = torch.randint(self._residuals.shape[1], (len(classes),), generator=self._generator)
        return self._means[classes] + self._residuals[classes % _ROTATIONS, rows]

    def write(self, folder: Path, photos: int, encoders: LoadedEncoders) -> float:
        """Write `labels.csv`, with test photos besides. Returns the nearest class mean's accuracy on those.

        Of each ten photos of a class, four have a species, three a genus, and three no label.
        """
        rng, total = np.random.default_rng(0), photos + _TESTED
        classes = np.concatenate([np.arange(photos) % self.size, rng.integers(self.size, size=_TESTED)])
        depths = np.concatenate([np.repeat([3, 2, 0], [4, 3, 3])[np.arange(photos) // self.size % 10], [3] * _TESTED])
        names = [f"{number // 1000}/{number}.pgm" for number in range(total)]
        sums, tested = torch.zeros(self.size, self.spans[-1].stop), []
        for start in range(0, total, _CHUNK):
            rows = np.arange(start, min(start + _CHUNK, total))
            features = self.sample(classes[rows])
            self._store([str(folder / names[row]) for row in rows], features, encoders, rng)
            units = torch.cat([nn.functional.normalize(features[:, span]) for span in self.spans], dim=1)
            is_fine = (depths[rows] == 3) & (rows < photos)
            sums.index_add_(0, torch.from_numpy(classes[rows[is_fine]]), units[is_fine])
            tested.append(units[np.flatnonzero(rows >= photos)])
        table = (
            [name, "train" if row < photos else "test", *[f"F{at // 50}", f"G{at // 5}", f"s{at}"][:depth]]
            for row, (name, at, depth) in enumerate(zip(names, classes.tolist(), depths.tolist(), strict=True))
        )
        write_csv(Output(folder / "labels.csv", "study"), ["image", "split", *LEVELS], table)
        means = sums / torch.from_numpy(np.bincount(classes[:photos][depths[:photos] == 3]))[:, None]
        nearest = torch.cdist(torch.cat(tested), means).argmin(dim=1)
        return 100 * float((nearest.numpy() == classes[photos:]).mean())

    def _rotation(self) -> Tensor:
        widths = (span.stop - span.start for span in self.spans)
        return torch.block_diag(*(torch.linalg.qr(torch.randn(n, n, generator=self._generator))[0] for n in widths))

    def _store(self, paths: list[str], features: Tensor, encoders: LoadedEncoders, rng: Any) -> None:
        """Leave the caches as a first fit would: with each file's signature, key and features."""
        for path in paths:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            Path(path).write_bytes(b"P5 4 4 255\n" + rng.bytes(16))
        signatures = np.frombuffer(rng.bytes(len(paths) * SIGNATURE.itemsize), SIGNATURE).copy()
        signatures["time"] = np.nan
        with Cache.open("signatures-1") as cache:
            cache.put(
                (file_version(path, os.stat(path)), one.tobytes()) for path, one in zip(paths, signatures, strict=True)
            )
        keys = content_keys(paths, list(map(version_of, paths)))
        for encoder, span in zip(encoders.encoders, self.spans, strict=True):
            with FeatureStore(encoder.fingerprint, encoder.num_features) as store:
                store.add(keys, features[:, span].numpy())
