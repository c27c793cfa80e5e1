"""FixMatch's weak and strong views, an image at a time with Pillow."""

import random
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps


def _affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


OPS: dict[str, Callable[[Image.Image, float], Image.Image]] = {
    "identity": lambda image, s: image,
    "autocontrast": lambda image, s: ImageOps.autocontrast(image),
    "equalize": lambda image, s: ImageOps.equalize(image),
    "brightness": lambda image, s: ImageEnhance.Brightness(image).enhance(0.05 + 0.9 * s),
    "colour": lambda image, s: ImageEnhance.Color(image).enhance(0.05 + 0.9 * s),
    "contrast": lambda image, s: ImageEnhance.Contrast(image).enhance(0.05 + 0.9 * s),
    "sharpness": lambda image, s: ImageEnhance.Sharpness(image).enhance(0.05 + 0.9 * s),
    "posterize": lambda image, s: ImageOps.posterize(image, 4 + int(5 * s)),
    "solarize": lambda image, s: ImageOps.solarize(image, int(np.ceil(256 * s))),
    "rotate": lambda image, s: image.rotate(60 * s - 30),
    "shear_x": lambda image, s: _affine(image, 1, 0.6 * s - 0.3, 0, 0, 1, 0),
    "shear_y": lambda image, s: _affine(image, 1, 0, 0, 0.6 * s - 0.3, 1, 0),
    "translate_x": lambda image, s: _affine(image, 1, 0, (0.6 * s - 0.3) * image.width, 0, 1, 0),
    "translate_y": lambda image, s: _affine(image, 1, 0, 0, 0, 1, (0.6 * s - 0.3) * image.height),
}
"""Each takes a strength from 0 to 1. The tests hold the batched operations to these."""
_CHOICES = list(OPS.values())


def weak(pixels: np.ndarray) -> Image.Image:
    """`pixels` is uint8 `[32, 32, 3]`."""
    left, top = random.randrange(9), random.randrange(9)
    image = Image.fromarray(np.pad(pixels, ((4, 4), (4, 4), (0, 0)), mode="reflect")).crop(
        (left, top, left + 32, top + 32)
    )
    return ImageOps.mirror(image) if random.random() < 0.5 else image


def strong(pixels: np.ndarray) -> Image.Image:
    image = weak(pixels)
    for operation in random.choices(_CHOICES, k=2):
        if random.random() < 0.5:
            image = operation(image, random.random())
    x, y = random.randrange(32), random.randrange(32)
    ImageDraw.Draw(image).rectangle((x - 8, y - 8, x + 7, y + 7), (127, 127, 127))
    return image
