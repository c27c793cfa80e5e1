"""Random changes of colour."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from hiermatch_mm.augment import colour
from hiermatch_mm.augment.transforms import Transform, beside
from hiermatch_mm.errors import require
from hiermatch_mm.registry import TRANSFORMS


@TRANSFORMS.register_module()
class ColorJitter(Transform):
    """As torchvision's, with each image's own amounts. The order of the four changes is drawn once per batch.

    A `brightness` of 0.4 scales it by 0.6 to 1.4, and likewise `contrast` and `saturation`. `hue` is the largest
    turn, up to half of the circle. `prob` is the chance that an image is changed at all.
    """

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0, prob: float = 1
    ) -> None:
        require(min(brightness, contrast, saturation) >= 0, "ColorJitter's amounts cannot be negative.")
        require(0 <= hue <= 0.5 and 0 <= prob <= 1, "ColorJitter needs a hue from 0 to 0.5 and a prob from 0 to 1.")
        factors = ((colour.brightness, brightness), (colour.contrast, contrast), (colour.colour, saturation))
        self.changes: list[tuple[Callable[[Tensor, Tensor], Tensor], float, float]] = []
        self.changes += [(change, max(1 - amount, 0), 1 + amount) for change, amount in factors if amount]
        self.changes += [(colour.hue, -hue, hue)] if hue else []
        self.prob = prob

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        rows = beside(images, np.flatnonzero(rng.random(len(images)) < self.prob))
        changed = images.index_select(0, rows)
        for at in rng.permutation(len(self.changes)):
            change, low, high = self.changes[at]
            changed = change(changed, beside(images, rng.uniform(low, high, len(rows)).astype(np.float32)))
        return images.index_copy(0, rows, changed)


@TRANSFORMS.register_module()
class RandomGrayscale(Transform):
    """Take the colour out of an image with probability `prob`. It keeps its channels."""

    def __init__(self, prob: float = 0.1) -> None:
        require(0 <= prob <= 1, f"RandomGrayscale's prob must be from 0 to 1, not {prob}.")
        self.prob = prob

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        return colour.colour(images, beside(images, (rng.random(len(images)) >= self.prob).astype(np.float32)))
