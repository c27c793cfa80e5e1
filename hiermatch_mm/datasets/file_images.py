"""Images that are read from their files."""

import math
import os
import zlib
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import get_worker_info

from hiermatch_mm.errors import require
from hiermatch_mm.images.decode import Picture, read_picture
from hiermatch_mm.images.framing import MAX_SIDE, Framing, ShiftedFraming
from hiermatch_mm.progress import prefetched
from hiermatch_mm.structures import Sample

_MEMORY = 2**30


class FileImages:
    """Decodes files to `shape`. Images that are asked for again are kept, up to 1 GB of them.

    Args:
        keep_ratio: Scale a photo to cover that shape and cut the rest off, where otherwise it is stretched.
        banner: Rows of pixels at the bottom of each photo that are never shown.
    """

    def __init__(self, paths: Sequence[str], shape: tuple[int, ...], keep_ratio: bool = False, banner: int = 0) -> None:
        require(0 < shape[1] <= MAX_SIDE, f"image_size must be from 1 to {MAX_SIDE}, not {shape[1]}.")
        self.paths, self.shape, self.keep_ratio, self._banner = paths, shape, keep_ratio, banner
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

    def load_shifted(self, indices: np.ndarray, positions: np.ndarray) -> Tensor:
        """With `keep_ratio`, cut each photo at its own position from 0 to 1, so that training sees all of it."""

        def decode(at: int) -> np.ndarray:
            return read_picture(self.picture(indices[at]), ShiftedFraming(self.shape, "crop", position=positions[at]))

        rows = range(len(indices))
        images = map(decode, rows) if get_worker_info() else (image for _, image in prefetched(decode, rows))
        return torch.from_numpy(np.stack(list(images)))

    def identities(self, indices: np.ndarray) -> np.ndarray:
        """File names without their folders, so that a run can go on after the data has moved."""
        return np.array([zlib.crc32(os.fsencode(os.path.basename(self.paths[index]))) for index in indices])

    def picture(self, index: int) -> Picture:
        if not self._banner:
            return self.paths[index]
        with Image.open(self.paths[index]) as image:
            return Sample(self.paths[index], (0, 0, image.width, image.height - self._banner))

    def _decode(self, indices: list[int]) -> list[np.ndarray]:
        framing = Framing(self.shape, "crop" if self.keep_ratio else "stretch")
        return [np.ascontiguousarray(read_picture(self.picture(index), framing)) for index in indices]
