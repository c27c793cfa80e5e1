"""Features that are too many for memory."""

import os
import tempfile

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.cache import cache_folder
from hiermatch_mm.errors import HierMatchError


class FeatureFile:
    """Rows of float32 in a file with no name, which goes when this does."""

    def __init__(self, width: int) -> None:
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115  # /tmp may itself be in memory
        except OSError as error:
            raise _cannot_write(error) from error
        self._width, self._length = width, 0

    def append(self, features: np.ndarray) -> None:
        try:
            self._file.seek(0, os.SEEK_END)
            self._file.write(features.data)
            self._file.flush()
        except OSError as error:
            raise _cannot_write(error) from error
        self._length += len(features)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, places: np.ndarray) -> Tensor:
        """It is not mapped: a few scattered rows can bring most of a mapped file into the process's memory."""
        found = np.empty((len(places), self._width), dtype=np.float32)
        for row, place in zip(found, places.tolist(), strict=True):
            self._file.seek(place * row.nbytes)
            self._file.readinto(row.data)
        return torch.from_numpy(found)


def _cannot_write(error: OSError) -> HierMatchError:
    return HierMatchError(
        f"Cannot keep the features in {cache_folder()}: {error.strerror}. HIERMATCH_CACHE moves that."
    )
