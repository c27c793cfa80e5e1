"""Settings that apply only where there is a GPU, so that one config serves both."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from mmengine.config import Config
from torch import Tensor

from hiermatch_mm.datasets import ArrayImages, ImageSet, Splits

_RESIDENT_BYTES = 2**31


@dataclass(frozen=True)
class GpuSettings:
    """A config's `gpu`. A top-level `compile` or `env_cfg.cudnn_benchmark` wins over it.

    Attributes:
        amp: Train the backbone in bfloat16, on cards that have bfloat16.
        compile: As `compile`.
        resident: Keep training images that are in memory, up to 2 GB, on the card.
        cudnn_benchmark: Let cuDNN time its algorithms. Runs are then not bit-for-bit repeatable.
    """

    amp: bool = False
    compile: bool = False
    resident: bool = False
    cudnn_benchmark: bool = False


class ResidentImages(ArrayImages):
    """Serves batches from a copy of the array on a device."""

    def __init__(self, images: ArrayImages, device: str) -> None:
        super().__init__(images.array)
        self._copy = torch.tensor(images.array, device=device)

    def load(self, indices: np.ndarray) -> Tensor:
        return self._copy[torch.from_numpy(indices).to(self._copy.device, non_blocking=True)]


def apply_gpu_settings(cfg: Config, data: Splits, device: str = "cuda") -> Splits:
    """Fold `cfg.gpu` into the config's other settings, and return the data to train on."""
    settings = GpuSettings(**(cfg.get("gpu") or {}))
    if settings.compile and cfg.get("compile") is None:
        cfg.compile = {"dynamic": False}
    if settings.cudnn_benchmark and (cfg.get("env_cfg") or {}).get("cudnn_benchmark") is None:
        cfg.merge_from_dict({"env_cfg.cudnn_benchmark": True})
    images = data.train.images
    wanted = settings.resident and not cfg.train_dataloader.get("num_workers")  # workers cannot use the card
    if wanted and isinstance(images, ArrayImages) and images.size is None and images.array.nbytes <= _RESIDENT_BYTES:
        return replace(data, train=ImageSet(ResidentImages(images, device), data.train.labels, data.train.indices))
    return data
