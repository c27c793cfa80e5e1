"""Pillow's colour operations for batches.

Images are uint8 `[n, channels, height, width]` with one or three channels. Each parameter is a
tensor `[n]`, one value per image.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def _per_image(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1, 1)


def _blend(base: Tensor, images: Tensor, factor: Tensor) -> Tensor:
    return torch.addcmul(base, images - base, _per_image(factor)).clamp_(0, 255).to(torch.uint8)


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images.float()
    red, green, blue = images.float().split(1, dim=1)
    return (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114).round_()


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * _per_image(factor)).clamp_(0, 255).to(torch.uint8)


def colour(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(_grey(images), images, factor)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(_grey(images).mean(dim=(1, 2, 3), keepdim=True).round_(), images, factor)


def hue(images: Tensor, turn: Tensor) -> Tensor:
    """Move each hue by a share of the colour circle, and keep its value and saturation."""
    if images.shape[1] == 1:
        return images
    red, green, blue = (pixels := images.float()).split(1, dim=1)
    value = pixels.amax(dim=1, keepdim=True)
    chroma = value - pixels.amin(dim=1, keepdim=True)
    sixths = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = torch.where(value == red, green - blue, sixths) / chroma.clamp(min=1) + 6 * _per_image(turn)
    places = torch.cat([sixths + 5, sixths + 3, sixths + 1], dim=1) % 6
    return (value - chroma * torch.minimum(places, 4 - places).clamp_(0, 1)).round_().to(torch.uint8)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    """Blend with Pillow's SMOOTH filter, which leaves the border as it is."""
    smooth = images.float()
    rows = smooth[..., :-2, :] + smooth[..., 1:-1, :] + smooth[..., 2:, :]
    box = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    smooth[..., 1:-1, 1:-1] = box.add_(smooth[..., 1:-1, 1:-1], alpha=4).div_(13).round_()
    return _blend(smooth, images, factor)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    """Keep each value's top bits. A fraction of a bit is dropped."""
    dropped = _per_image(8 - bits.to(torch.uint8))
    return images >> dropped << dropped


def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    return torch.where(images < _per_image(threshold), images, 255 - images)


def autocontrast(images: Tensor) -> Tensor:
    low, high = images.amin(dim=(2, 3), keepdim=True), images.amax(dim=(2, 3), keepdim=True)
    stretched = (images - low).float().mul_(255).div_((high - low).clamp_(min=1)).to(torch.uint8)
    return torch.where(high > low, stretched, images)


def equalize(images: Tensor) -> Tensor:
    values = images.flatten(2).flatten(0, 1).long()
    counts = torch.zeros(len(values), 256, dtype=torch.int32, device=images.device)
    counts.scatter_add_(1, values, counts.new_ones(()).expand_as(values))
    # Pillow leaves the brightest value's pixels out of the step, and a channel with no step alone.
    step = (values.shape[1] - counts.gather(1, values.amax(dim=1, keepdim=True))) // 255
    below = F.pad(counts.cumsum(dim=1, dtype=torch.int32), (1, -1))
    table = ((below + step // 2) // step.clamp(min=1)).clamp_(max=255)
    table = torch.where(step > 0, table, torch.arange(256, device=images.device)).to(torch.uint8)
    return table.gather(1, values).view(images.shape)
