"""Crops of random area and shape, brought to one size."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hiermatch_mm.augment.transforms import Transform, beside
from hiermatch_mm.errors import require
from hiermatch_mm.registry import TRANSFORMS

_TRIES = 10


@TRANSFORMS.register_module()
class RandomResizedCrop(Transform):
    """As torchvision's, bilinear. It does not antialias, so keep `size` above half of the images' side.

    Args:
        size: The side of the result. By default the images keep their shape.
        scale: The least and greatest share of the area to crop.
        ratio: The least and greatest width over height.
    """

    def __init__(
        self, size: int | None = None, scale: Sequence[float] = (0.08, 1.0), ratio: Sequence[float] = (3 / 4, 4 / 3)
    ) -> None:
        require(size is None or size > 0, "RandomResizedCrop needs a size above 0.")
        for name, ends in (("scale", scale), ("ratio", ratio)):
            require(
                len(ends) == 2 and 0 < ends[0] <= ends[1], f"RandomResizedCrop's {name} must be (low, high), above 0."
            )
        self.size, self.scale, self.ratio = size, scale, ratio

    def boxes(self, count: int, height: int, width: int, rng: np.random.Generator) -> np.ndarray:
        """Return `[count, 2, 2]`: each crop's left and top, then its width and height. If no try fits, all of it."""
        area = height * width * rng.uniform(self.scale[0], self.scale[1], (count, _TRIES, 1))
        ratio = np.exp(rng.uniform(np.log(self.ratio[0]), np.log(self.ratio[1]), (count, _TRIES, 1)))
        whole = np.broadcast_to([width, height], (count, 1, 2))
        tries = np.concatenate([np.sqrt(area * ratio ** np.array([1, -1])).round().clip(min=1), whole], axis=1)
        sides = tries[np.arange(count), (tries <= whole).all(axis=2).argmax(axis=1)].astype(np.int64)
        return np.stack([rng.integers(whole[:, 0] - sides + 1), sides], axis=1)

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        count, channels, height, width = images.shape
        shape = (height, width) if self.size is None else (self.size, self.size)
        if not count:
            return images.new_zeros(0, channels, *shape)
        starts, sides = beside(images, self.boxes(count, height, width, rng).astype(np.float32)).unbind(dim=1)
        axes = []
        for at, (pixels, length) in enumerate(((shape[1], width), (shape[0], height))):
            centres = torch.arange(0.5, pixels, device=images.device) / pixels * sides[:, at, None]
            inside = torch.minimum(centres.clamp(min=0.5), sides[:, at, None] - 0.5)
            axes.append((starts[:, at, None] + inside) * (2 / length) - 1)
        grid = torch.stack(torch.broadcast_tensors(axes[0][:, None, :], axes[1][:, :, None]), dim=3)
        return F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False).round_().to(torch.uint8)
