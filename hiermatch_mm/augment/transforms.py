"""Crops, flips and Cutout, with independent draws per image."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hiermatch_mm.errors import require
from hiermatch_mm.registry import TRANSFORMS


class Transform(ABC):
    """Maps uint8 `[n, channels, height, width]` to a new batch and leaves its input alone.

    Random numbers come from `rng`, on the host, so that no choice waits for the device.
    """

    @abstractmethod
    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor: ...


def beside(images: Tensor, values: np.ndarray) -> Tensor:
    """Send drawn values to the images' device."""
    return torch.from_numpy(np.ascontiguousarray(values)).to(images.device, non_blocking=True)


def _crop_shape(images: Tensor, size: int | None, padding: int = 0) -> tuple[int, int]:
    height, width = images.shape[-2:]
    require(padding < min(height, width), f"A padding of {padding} is too wide for {width} x {height} images.")
    if size is None:
        return height, width
    require(size <= min(height, width) + 2 * padding, f"A crop of {size} does not fit in {width} x {height} images.")
    return size, size


@TRANSFORMS.register_module()
class RandomCrop(Transform):
    """Pad by reflection, then cut a square of `size`, or the original shape, at a random place.

    `padding` is in pixels, or below 1 a share of the shorter side.
    """

    def __init__(self, size: int | None = None, padding: float = 0) -> None:
        require(padding >= 0 and (size is None or size > 0), "RandomCrop needs a size above 0 and a padding from 0.")
        self.size, self.padding = size, padding

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        padding = int(self.padding * min(images.shape[-2:]) if self.padding < 1 else self.padding)
        height, width = _crop_shape(images, self.size, padding)
        if padding:
            images = F.pad(images, (padding,) * 4, mode="reflect")
        windows = images.unfold(2, height, 1).unfold(3, width, 1)
        top, left = (rng.integers(places, size=len(images)) for places in windows.shape[2:4])
        rows, tops, lefts = beside(images, np.stack([np.arange(len(images)), top, left]))
        return windows[rows, :, tops, lefts]


@TRANSFORMS.register_module()
class CenterCrop(Transform):
    """Cut the central square of `size`."""

    def __init__(self, size: int) -> None:
        require(size > 0, "CenterCrop needs a size above 0.")
        self.size = size

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        height, width = _crop_shape(images, self.size)
        top, left = (images.shape[-2] - height) // 2, (images.shape[-1] - width) // 2
        return images[..., top : top + height, left : left + width]


@TRANSFORMS.register_module()
class RandomFlip(Transform):
    """Mirror left to right with probability `prob`."""

    def __init__(self, prob: float = 0.5) -> None:
        require(0 <= prob <= 1, f"RandomFlip's prob must be from 0 to 1, not {prob}.")
        self.prob = prob

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        rows = beside(images, np.flatnonzero(rng.random(len(images)) < self.prob))
        return images.index_copy(0, rows, images.index_select(0, rows).flip(-1))


@TRANSFORMS.register_module()
class Cutout(Transform):
    """Grey out a square whose side is `size` times the image's, centred on a random pixel."""

    def __init__(self, size: float = 0.5, fill: int = 127) -> None:
        require(0 <= size <= 1 and 0 <= fill <= 255, "Cutout needs a size from 0 to 1 and a fill from 0 to 255.")
        self.size, self.fill = size, fill

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        side = round(self.size * min(images.shape[-2:]))
        spans = []
        for length in images.shape[-2:]:
            offsets = np.arange(length) - (rng.integers(length, size=(len(images), 1)) - side // 2)
            spans.append(beside(images, ((offsets >= 0) & (offsets < side)).astype(np.uint8)))
        inside = spans[0][:, None, :, None] * spans[1][:, None, None, :]
        return (images * (1 - inside)).add_(inside * self.fill)  # several times faster than masked_fill on a CPU
