"""Pillow's affine operations for batches.

A matrix `[n, 2, 3]` maps an output position (x, y, 1) to the input position that it shows, as
in `Image.transform`. The functions that make matrices take one value per image.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


def warp(images: Tensor, matrices: Tensor, fill: int = 0) -> Tensor:
    """Resample uint8 `[n, channels, height, width]` to the nearest pixel, with `fill` outside."""
    count, channels, height, width = images.shape
    x = torch.arange(0.5, width, device=images.device)
    y = torch.arange(0.5, height, device=images.device)[:, None]
    along_x, along_y, shift = matrices[..., None, None].unbind(dim=2)
    source = (along_x * x + (along_y * y + (shift + 1))).floor_()  # + 1 for the border that holds the fill
    column, row = source[:, 0].clamp_(0, width + 1).long(), source[:, 1].clamp_(0, height + 1).long()
    index = column.add_(row, alpha=width + 2).view(count, 1, -1).expand(-1, channels, -1)
    return F.pad(images, (1, 1, 1, 1), value=fill).flatten(2).gather(2, index).view(images.shape)


def _identity_with(values: np.ndarray, row: int, column: int) -> np.ndarray:
    matrices = np.tile(np.eye(2, 3), (len(values), 1, 1))
    matrices[:, row, column] = values
    return matrices


def rotate(degrees: np.ndarray, height: int, width: int) -> np.ndarray:
    """Turn anticlockwise about the centre."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    x, y = width / 2, height / 2
    return np.array([[cos, -sin, x - cos * x + sin * y], [sin, cos, y - sin * x - cos * y]]).transpose(2, 0, 1)


def shear_x(slope: np.ndarray, height: int, width: int) -> np.ndarray:
    return _identity_with(slope, 0, 1)


def shear_y(slope: np.ndarray, height: int, width: int) -> np.ndarray:
    return _identity_with(slope, 1, 0)


def translate_x(share: np.ndarray, height: int, width: int) -> np.ndarray:
    return _identity_with(share * width, 0, 2)


def translate_y(share: np.ndarray, height: int, width: int) -> np.ndarray:
    return _identity_with(share * height, 1, 2)
