"""From an image file, or an image in memory, to the pixels that a viewer shows."""

import io
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.structures import Sample

Picture = str | Path | Sample | Image.Image | np.ndarray
"""A file, a box in one, or an image in memory. An array is `[height, width, channels]`."""

MAX_PIXELS = 150_000_000
# None of these hands the file to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF", "PPM")
_TURNS = dict(
    enumerate(
        ("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"), 2
    )
)
"""What makes an image upright, by its EXIF orientation."""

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
    return read_picture(path, Framing(shape))


def read_picture(picture: Picture, framing: Framing) -> np.ndarray:
    """Return the pixels of a file, a PIL image or an array. An image in memory is left as it was."""
    if isinstance(picture, Sample):
        return (
            read_picture(picture.path, framing)
            if picture.box is None
            else framing.apply(_read_box(picture.path, picture.box))
        )
    if isinstance(picture, str | Path):
        return framing.apply(_read_file(picture, 2 * framing.side))
    try:
        image = _from_array(picture) if isinstance(picture, np.ndarray) else picture
        return framing.apply(_upright(_as_shown(image), image))
    except BadImageError:
        raise
    except Exception as error:  # an opened file is decoded only now
        raise BadImageError("image", f"cannot be read ({error})") from error


def _read_box(path: Path | str, box: Sequence[float]) -> Image.Image:
    """A box that reaches over the photo's edge is cut there."""
    image = _read_file(path, MAX_PIXELS)
    if len(box) == 4 and np.isfinite(box).all():
        left, top, right, bottom = np.clip(box, 0, image.size * 2).round().astype(int).tolist()
        if left < right and top < bottom:
            return image.crop((left, top, right, bottom))
    raise BadImageError(path, f"the box {tuple(box)} holds no pixel of its {image.width} x {image.height}")


def _from_array(values: np.ndarray) -> Image.Image:
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.ndim < 2 or values.shape[2:] not in ((), (3,), (4,)) or not values.size:
        raise BadImageError("array", f"its shape is {values.shape}, not (height, width) or (height, width, 3 or 4)")
    if values.dtype == np.uint8:
        return Image.fromarray(values)
    if values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1:
        return Image.fromarray((values * 255).round().astype(np.uint8))
    raise BadImageError("array", f"it must hold uint8, or floats from 0 to 1, and holds other {values.dtype} values")


def as_jpeg(path: Path | str, side: int) -> bytes:
    """Return a photo for people to look at: upright, with its proportions, at most that large, and without its tags."""
    image, encoded = _read_file(path, side), io.BytesIO()
    image.thumbnail((side, side))
    image.save(encoded, "JPEG", quality=88, comment=b"")
    return encoded.getvalue()


def _read_file(path: Path | str, side: int) -> Image.Image:
    too_large = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is rotated.
        with open(path, "rb") as file, Image.open(file, formats=_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadImageError(path, f"{too_large} ({image.width} x {image.height})")
            image.draft(None, (side, side))  # a JPEG is then decoded at down to an eighth of its size
            is_deep = any(";16" in str(tile[3]) for tile in image.tile)
            image.load()
            shown = _as_shown(_whole_colour(path, image) if is_deep else image)
            return _upright(shown, image)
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


@cache
def _formats() -> tuple[str, ...]:
    import pi_heif

    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return tuple(name for name in _FORMATS if name in Image.registered_extensions().values())


def _upright(shown: Image.Image, source: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also rewrites the other tags, and fails on any that is off the standard."""
    try:
        turn = _TURNS.get(source.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # tags that cannot be parsed at all, which viewers pass over too
        return shown
    return shown.transpose(Image.Transpose[turn]) if turn else shown


def _range(values: np.ndarray) -> tuple[float, float]:
    """Return the darkest and brightest values, but for one in 10,000 at each end, as sensors have stuck pixels."""
    if not values.size:
        return 0.0, 0.0
    ends = [values.size // 10_000, -1 - values.size // 10_000]
    low, high = np.partition(values, ends, axis=None)[ends].tolist()
    return (low, high) if low < high else (float(values.min()), float(values.max()))


def _in_8_bits(values: np.ndarray) -> Image.Image:
    """Scale down values that use their type's range: 16 bits, or 0 to 1. Stretch others from darkest to brightest."""
    white = 1.0 if values.dtype.kind == "f" else 65535.0
    low, high = _range(values[np.isfinite(values)])
    if low >= 0 and white / 4 < high <= white:
        low, high = 0, white
    elif low == high:  # one shade, shown as in the fewest bits that hold it
        low, high = 0, next((top for top in (1, 255, 4095, 16383) if high <= top), high)
    scaled = np.nan_to_num((values.astype(np.float32) - low) * (255 / (high - low or 1)))
    return Image.fromarray(scaled.clip(0, 255).round().astype(np.uint8))


def _whole_colour(path: Path | str, image: Image.Image) -> Image.Image:
    """Pillow keeps only the top byte of 16-bit colour, which holds little of 12-bit data. OpenCV reads it all."""
    if image.mode not in ("RGB", "RGBA") or _range(np.asarray(image)[..., :3])[1] >= 64:
        return image
    import cv2

    if (values := cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)) is None:
        return image
    whole = _in_8_bits(values[..., 2::-1])
    for alpha in values.transpose(2, 0, 1)[3:]:
        whole.putalpha(Image.fromarray((alpha * (255 / max(alpha.max(), 1))).round().astype(np.uint8)))
    return whole


def _as_shown(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these to white
        return _in_8_bits(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
