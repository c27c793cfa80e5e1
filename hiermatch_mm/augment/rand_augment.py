"""FixMatch's RandAugment for batches."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from hiermatch_mm.augment import colour, geometry
from hiermatch_mm.augment.transforms import Transform, beside
from hiermatch_mm.errors import did_you_mean, require
from hiermatch_mm.registry import TRANSFORMS

# Each operation with the range that its strength is drawn from.
COLOUR_OPS: dict[str, tuple[Callable[[Tensor, Tensor], Tensor], float, float]] = {
    "autocontrast": (lambda images, _: colour.autocontrast(images), 0, 0),
    "equalize": (lambda images, _: colour.equalize(images), 0, 0),
    "brightness": (colour.brightness, 0.05, 0.95),
    "colour": (colour.colour, 0.05, 0.95),
    "contrast": (colour.contrast, 0.05, 0.95),
    "sharpness": (colour.sharpness, 0.05, 0.95),
    "posterize": (colour.posterize, 4, 8.999),
    "solarize": (colour.solarize, 0, 256),
}
AFFINE_OPS: dict[str, tuple[Callable[[np.ndarray, int, int], np.ndarray], float, float]] = {
    "rotate": (geometry.rotate, -30, 30),
    "shear_x": (geometry.shear_x, -0.3, 0.3),
    "shear_y": (geometry.shear_y, -0.3, 0.3),
    "translate_x": (geometry.translate_x, -0.3, 0.3),
    "translate_y": (geometry.translate_y, -0.3, 0.3),
}
OPS = ("identity", *COLOUR_OPS, *AFFINE_OPS)


@TRANSFORMS.register_module()
class RandAugment(Transform):
    """Draw `num_ops` operations and strengths for each image, and apply each with probability `prob`."""

    def __init__(self, num_ops: int = 2, prob: float = 0.5, ops: Sequence[str] = OPS) -> None:
        require(num_ops >= 0 and 0 <= prob <= 1 and ops, "RandAugment needs ops, num_ops from 0 and prob from 0 to 1.")
        for name in ops:
            require(name in OPS, f"RandAugment has no operation '{name}'. {did_you_mean(name, OPS)}")
        self.num_ops, self.prob = num_ops, prob
        self.ops = np.array([OPS.index(name) for name in ops])

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        images = images.clone()
        for _ in range(self.num_ops):
            ops = np.where(rng.random(len(images)) < self.prob, rng.choice(self.ops, len(images)), 0)
            apply_ops(images, ops, rng.random(len(images)))
        return images


def apply_ops(images: Tensor, ops: np.ndarray, strengths: np.ndarray) -> None:
    """Change each image in place by its operation (an index into `OPS`) at a strength from 0 to 1."""
    # Sorting by operation makes each one a slice, so a round costs one gather and one scatter.
    rows = np.argsort(ops, kind="stable")
    rows = rows[ops[rows] > 0]
    if not len(rows):
        return
    bounds = np.searchsorted(ops[rows], np.arange(1, len(OPS) + 1)).tolist()
    spans = {name: slice(start, end) for name, start, end in zip(OPS[1:], bounds, bounds[1:], strict=False)}
    values = strengths[rows].astype(np.float32)
    for name, (_, low, high) in (*COLOUR_OPS.items(), *AFFINE_OPS.items()):
        values[spans[name]] = low + values[spans[name]] * (high - low)

    index, amounts = beside(images, rows), beside(images, values)
    chosen = images.index_select(0, index)
    for name, (operation, _, _) in COLOUR_OPS.items():
        span = spans[name]
        if span.stop > span.start:
            chosen[span] = operation(chosen[span], amounts[span])
    first = bounds[len(COLOUR_OPS)]
    if first < len(rows):
        height, width = images.shape[-2:]
        matrices = [make(values[spans[name]], height, width) for name, (make, _, _) in AFFINE_OPS.items()]
        chosen[first:] = geometry.warp(chosen[first:], beside(images, np.concatenate(matrices, dtype=np.float32)))
    images.index_copy_(0, index, chosen)
