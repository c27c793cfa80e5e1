"""Features that are too many for memory."""

import tempfile

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.cache import cache_folder
from hiermatch_mm.errors import HierMatchError

_MAPPED = 4096  # rows at a time, since mapped pages count as memory until they are unmapped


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
            self._file.write(features.data)
            self._file.flush()
        except OSError as error:
            raise _cannot_write(error) from error
        self._length += len(features)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, places: np.ndarray) -> Tensor:
        found = np.empty((len(places), self._width), dtype=np.float32)
        order = np.argsort(places)
        for start in range(0, len(order), _MAPPED):
            some = order[start : start + _MAPPED]
            found[some] = np.memmap(self._file, np.float32, "r").reshape(-1, self._width)[places[some]]
        return torch.from_numpy(found)


def _cannot_write(error: OSError) -> HierMatchError:
    return HierMatchError(
        f"Cannot keep the features in {cache_folder()}: {error.strerror}. HIERMATCH_CACHE moves that."
    )
