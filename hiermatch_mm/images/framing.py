"""How a picture of any shape becomes the pixels that a network takes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from hiermatch_mm.errors import require

MAX_SIDE = 2048


@dataclass(frozen=True)
class Framing:
    """A resize, and then a cut from the centre.

    Attributes:
        shape: Of the result: (channels, height, width).
        mode: "stretch" scales each side on its own. "crop" and "pad" keep the proportions: the picture
            covers the frame, or fits inside it on a ground of `fill`.
        zoom: The share of that frame's side which is kept, as timm's `crop_pct`.
        filter: The name of one of Pillow's.
    """

    shape: tuple[int, ...]
    mode: Literal["stretch", "crop", "pad"] = "stretch"
    zoom: float = 1.0
    filter: str = "bicubic"
    fill: tuple[int, ...] = (0, 0, 0)

    def __post_init__(self) -> None:
        require(0 < self.side <= MAX_SIDE, f"image_size must be from 1 to {MAX_SIDE}, not {self.side}.")

    @property
    def side(self) -> int:
        return max(self.shape[1:])

    def _position(self) -> float:
        return 0.5

    def apply(self, image: Image.Image) -> np.ndarray:
        """Convert an RGB or grey image to uint8 `shape`."""
        channels, size, source = self.shape[0], np.array(self.shape[:0:-1]), np.array(image.size)
        scaled = np.floor(size / self.zoom)
        if self.mode != "stretch":
            scale = (max if self.mode == "crop" else min)(scaled / source)
            scaled = np.floor(source * scale + 1e-6).clip(min=1)
        kept = np.minimum(scaled, size)
        start = ((scaled - kept) * self._position()).round()
        # Only the part that is kept is resized: all of a panorama could be enormous.
        box = np.concatenate([start * source / scaled, np.minimum((start + kept) * source / scaled, source)])
        resample = Image.Resampling[self.filter.upper()]
        image = image.resize(tuple(kept.astype(int).tolist()), resample, tuple(box.tolist()), reducing_gap=3)
        if (kept < size).any():
            ground = Image.new("RGB", tuple(size.tolist()), self.fill)
            ground.paste(image, tuple(((size - kept) // 2).astype(int).tolist()))
            image = ground
        return np.atleast_3d(np.asarray(image.convert("L" if channels == 1 else "RGB"))).transpose(2, 0, 1)


@dataclass(frozen=True)
class ShiftedFraming(Framing):
    """Cuts at `position` along the side that is too long, from 0 to 1, and not from the centre."""

    position: float = 0.5

    def _position(self) -> float:
        return self.position
