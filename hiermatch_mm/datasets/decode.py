"""From an image file to the pixels that a viewer shows."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from hiermatch_mm.errors import HierMatchError

MAX_PIXELS = 150_000_000
SUFFIXES = frozenset(
    (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm")
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")  # none hands the file to another program

# About large images and odd metadata. `catch_warnings` would not do: images are read on several threads.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|TiffImagePlugin)$")


class BadImageError(HierMatchError):
    """An image file that cannot be used."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


def read_image(path: Path | str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the whole image, upright and stretched to uint8 `shape` = (channels, height, width)."""
    too_large = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        with Image.open(path, formats=_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadImageError(path, f"{too_large} ({image.width} x {image.height})")
            side = 2 * max(shape[1:])
            image.draft(None, (side, side))  # a JPEG is then decoded at down to an eighth of its size
            ImageOps.exif_transpose(image, in_place=True)
            return fit(_as_shown(image), shape)
    except BadImageError:
        raise
    except FileNotFoundError as error:
        raise BadImageError(path, "the file is missing") from error
    except UnidentifiedImageError as error:
        empty = Path(path).stat().st_size == 0
        raise BadImageError(path, "the file is empty" if empty else "not an image in a known format") from error
    except Image.DecompressionBombError as error:
        raise BadImageError(path, too_large) from error
    except Exception as error:  # decoders raise many kinds of error on damaged data
        raise BadImageError(path, f"cannot be read ({getattr(error, 'strerror', None) or error})") from error


def fit(image: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    """Convert an RGB or grey image to uint8 `shape`."""
    channels, height, width = shape
    image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    return np.atleast_3d(np.asarray(image.convert("L" if channels == 1 else "RGB"))).transpose(2, 0, 1)


@cache
def _formats() -> tuple[str, ...]:
    return tuple(name for name in _FORMATS if name in Image.registered_extensions().values())


def _as_shown(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16 bits, which Pillow's own conversion would clip to white
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.mode == "F":
        values = np.nan_to_num(np.asarray(image))
        return Image.fromarray((values * (255 / max(values.max(), 1))).clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
