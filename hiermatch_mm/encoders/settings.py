"""The `model` of a config on frozen encoders."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hiermatch_mm.encoders.published import EncoderSettings
from hiermatch_mm.estimators.head import HeadSettings

FROZEN = "FrozenModel"


def is_frozen(cfg: Any) -> bool:
    """Whether a config, or a checkpoint's `meta`, is of a model on frozen encoders."""
    model = cfg.get("model")
    return isinstance(model, dict) and model.get("type") == FROZEN


@dataclass(frozen=True)
class FrozenSettings:
    """A config's `model`, if its type is "FrozenModel".

    Attributes:
        encoders: `EncoderSettings` for each.
        head: `HeadSettings`.
        names: Use the class names, if an encoder has a text side.
        amp: Embed in 16 bits where the device is quicker so, and the features stay the same.
    """

    type: str
    encoders: Sequence[dict[str, Any]]
    head: dict[str, Any] | None = None
    names: bool = True
    amp: bool = True

    def each_encoder(self, image_size: int | None) -> list[EncoderSettings]:
        """`image_size` is the dataset's, for encoders that state none."""
        given = (EncoderSettings(**settings) for settings in self.encoders)
        return [replace(part, image_size=part.image_size or image_size) for part in given]

    def head_settings(self) -> HeadSettings:
        return HeadSettings(**(self.head or {}))
