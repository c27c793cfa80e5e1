"""Images that are read from their files."""

import math
import os
import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from hiermatch_mm.errors import require
from hiermatch_mm.images.decode import Picture, read_image
from hiermatch_mm.images.framing import MAX_SIDE
from hiermatch_mm.progress import prefetched

_MEMORY = 2**30


class FileImages:
    """Decodes files to `shape`. Images that are asked for again are kept, up to 1 GB of them."""

    def __init__(self, paths: Sequence[str], shape: tuple[int, ...]) -> None:
        require(0 < shape[1] <= MAX_SIDE, f"image_size must be from 1 to {MAX_SIDE}, not {shape[1]}.")
        self.paths, self.shape = paths, shape
        self._seen = np.zeros(len(paths), dtype=bool)
        self._kept: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.paths)

    def load(self, indices: np.ndarray) -> Tensor:
        wanted = indices.tolist()
        needed = sorted(set(wanted) - self._kept.keys())
        if get_worker_info() is not None:  # workers are the parallelism, and each would keep its own copy
            decoded = dict(zip(needed, self._decode(needed), strict=True))
        else:
            chunks = prefetched(self._decode, (needed[start : start + 8] for start in range(0, len(needed), 8)))
            decoded = {index: image for chunk, images in chunks for index, image in zip(chunk, images, strict=True)}
            room = max(_MEMORY // math.prod(self.shape) - len(self._kept), 0)
            self._kept |= {index: decoded[index] for index in [index for index in needed if self._seen[index]][:room]}
            self._seen[needed] = True
        return torch.from_numpy(
            np.stack([decoded[index] if index in decoded else self._kept[index] for index in wanted])
        )

    def identities(self, indices: np.ndarray) -> np.ndarray:
        """File names without their folders, so that a run can go on after the data has moved."""
        return np.array([zlib.crc32(os.fsencode(os.path.basename(self.paths[index]))) for index in indices])

    def picture(self, index: int) -> Picture:
        return self.paths[index]

    def _decode(self, indices: list[int]) -> list[np.ndarray]:
        return [np.ascontiguousarray(read_image(self.paths[index], self.shape)) for index in indices]
