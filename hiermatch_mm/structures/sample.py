"""One thing to classify."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Sample:
    """A photo, or a box in one.

    Attributes:
        box: `(xmin, ymin, xmax, ymax)` in pixels of the photo as a viewer shows it, so after any EXIF rotation.
    """

    path: str | Path
    box: tuple[float, float, float, float] | None = None
