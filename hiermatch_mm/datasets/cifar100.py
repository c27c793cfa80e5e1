"""CIFAR-100 (Krizhevsky, 2009), from the official Python version."""

import tarfile
import tempfile
from http.client import HTTPException
from pathlib import Path

import numpy as np
from filelock import FileLock

from hiermatch_mm.datasets.cifar100_taxonomy import CIFAR100_HIERARCHY
from hiermatch_mm.datasets.image_set import ArrayImages, ImageSet
from hiermatch_mm.datasets.plain_pickle import load_plain_pickle
from hiermatch_mm.datasets.source import Source, Splits
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.files import atomic_write
from hiermatch_mm.registry import DATASETS
from hiermatch_mm.structures import LabelTable
from hiermatch_mm.structures.sampling import spread_evenly


@DATASETS.register_module()
class CIFAR100(Source):
    """Reads `data_root/cifar-100-python`, and downloads it if it is not there.

    Args:
        imbalance: Above 1, this is the long-tailed CIFAR-100 of Cui et al. (2019). Class c of 0 to 99 keeps the share
            `imbalance ** (-c / 99)` of its training images, and always the same ones. The test images stay even.
    """

    native_size = 32
    URL = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    MD5 = "eb9058c3a382ffc7106e4002c42a8d85"
    FILES = ("train", "test", "meta")

    def __init__(self, data_root: str = "data/cifar100", image_size: int | None = None, imbalance: float = 1) -> None:
        require(1 <= imbalance <= 500, f"CIFAR100's imbalance must be from 1 to 500, not {imbalance}.")
        self.image_size, self.imbalance = image_size, imbalance
        self.folder = Path(data_root).expanduser() / "cifar-100-python"

    def load(self) -> Splits:
        if self._missing():
            self._fetch()
        names = load_plain_pickle(self.folder / "meta").get("fine_label_names")
        # The labels are indices into this list, and are used as indices into the hierarchy's.
        require(
            names == list(CIFAR100_HIERARCHY.names[-1]), f"{self.folder / 'meta'} does not list CIFAR-100's classes."
        )
        return Splits(train=self._with_long_tail(self._read("train")), test=self._read("test"))

    def _with_long_tail(self, train: ImageSet) -> ImageSet:
        classes = train.labels.values[:, -1]
        ranks, sizes = spread_evenly(classes, np.random.default_rng(0))
        kept = np.floor(sizes * float(self.imbalance) ** (-classes / 99) + 1e-9)
        return train.take(np.flatnonzero(ranks < kept.clip(min=1)))

    def _missing(self) -> list[str]:
        return [name for name in self.FILES if not (self.folder / name).is_file()]

    def _fetch(self) -> None:
        from torchvision.datasets.utils import download_url

        archive = self.folder.with_suffix(".tar.gz")
        try:
            archive.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(archive.with_name(".download.lock")):  # other ranks wait here, then find the files
                if self._missing() and not archive.exists():
                    with tempfile.TemporaryDirectory(dir=archive.parent) as unchecked:
                        download_url(self.URL, unchecked, archive.name, self.MD5)
                        Path(unchecked, archive.name).replace(archive)
                for name in self._missing():
                    with tarfile.open(archive) as tar, atomic_write(self.folder / name) as file:
                        member = tar.extractfile(f"{self.folder.name}/{name}")
                        if member is None:
                            raise KeyError(name)
                        file.write(member.read())
        except (HierMatchError, OSError, HTTPException, RuntimeError, EOFError, KeyError, tarfile.TarError) as error:
            raise HierMatchError(
                f"CIFAR-100 is not in {self.folder}, and fetching it failed: {error}\n"
                f"Download {self.URL} and unpack it into {self.folder.parent.resolve()}, "
                "or point dataset.data_root at the folder that holds cifar-100-python."
            ) from error

    def _read(self, part: str) -> ImageSet:
        path = self.folder / part
        content = load_plain_pickle(path)
        try:
            images = content["data"].reshape(-1, 3, 32, 32)
            classes = np.array(content["fine_labels"], dtype=np.int64)
            require(classes.shape == (len(images),), f"it has {len(images)} images but {classes.size} labels")
            return ImageSet(ArrayImages(images, self.image_size), LabelTable.from_finest(CIFAR100_HIERARCHY, classes))
        except (KeyError, TypeError, ValueError, AttributeError, HierMatchError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise HierMatchError(f"{path} is not a CIFAR-100 file: {cause}.") from error
