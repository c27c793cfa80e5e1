"""What is noted of each image when it is first opened: enough to find the photos that belong together."""

import zlib
from datetime import datetime

import numpy as np
from PIL import ExifTags, Image

from hiermatch_mm.files import checksum
from hiermatch_mm.images.decode import read_image

SIGNATURE = np.dtype([("content", "<i8"), ("camera", "<u4"), ("time", "<f8"), ("thumbnail", "u1", (3, 16, 16))])
"""`content` starts the file's SHA-256. `time` is in seconds on the camera's clock, or NaN."""
_TAG = ExifTags.Base


def signature_of(path: str) -> bytes:
    """Return one `SIGNATURE`, or raise `BadImageError`."""
    thumbnail = read_image(path, SIGNATURE["thumbnail"].shape)
    content = int.from_bytes(bytes.fromhex(checksum(path))[:8], "little", signed=True)
    return np.array((content, *_capture(path), thumbnail), SIGNATURE).tobytes()


def _capture(path: str) -> tuple[int, float]:
    """The plain DateTime tag is not used: an editor sets it to the moment of saving, for a whole batch."""
    try:
        with open(path, "rb") as file, Image.open(file) as image:
            # Pillow would decode a whole PNG to look for tags behind its pixels.
            tags = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
            details = {**tags, **tags.get_ifd(ExifTags.IFD.Exif)}
        taken = datetime.strptime(details[_TAG.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")
    except Exception:  # no time, or tags that are off the standard
        return 0, np.nan
    camera = [details.get(tag) for tag in (_TAG.Make, _TAG.Model, _TAG.BodySerialNumber)]
    return zlib.crc32(ascii(camera).encode()), (taken - datetime.min).total_seconds()
