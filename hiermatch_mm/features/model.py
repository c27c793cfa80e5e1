"""A saved model of either kind, as encoders and a head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mmengine.registry import DefaultScope
from torch import Tensor, nn

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.artifacts.checkpoint import Checkpoint, load_weights
from hiermatch_mm.artifacts.saved_model import harmless, rebuild
from hiermatch_mm.evaluation.answers import Reader
from hiermatch_mm.features.encoder import Encoder, TrainedEncoder, spans_of
from hiermatch_mm.features.familiarity import Familiarity
from hiermatch_mm.features.linear import LinearHead
from hiermatch_mm.features.published import EncoderSettings
from hiermatch_mm.features.self_training import HeadSettings
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.models.backbones.weights import Unfilled
from hiermatch_mm.registry import SCOPE
from hiermatch_mm.structures import Hierarchy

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


class FrozenModel(nn.Module):
    """Published encoders, and the head that was fitted on their joined features."""

    def __init__(self, encoders: Sequence[Encoder], hierarchy: Hierarchy, amp: bool) -> None:
        super().__init__()
        self.encoders: Any = nn.ModuleList(encoders)
        self.hierarchy, self.amp = hierarchy, amp
        self.head = LinearHead(spans_of(encoders), hierarchy.sizes[-1])

    @property
    def settings(self) -> dict[str, Any]:
        """What a checkpoint holds under `meta.model`."""
        return {"type": FROZEN, "encoders": [encoder.settings for encoder in self.encoders], "amp": self.amp}

    def classify(self, features: Tensor) -> Tensor:
        return self.head(features)


class TrainedModel(nn.Module):
    """A network that the Runner trained, with the same attributes."""

    amp = False

    def __init__(self, network: HierMatch) -> None:
        super().__init__()
        self.network, self.hierarchy, self.encoders = network, network.hierarchy, [TrainedEncoder(network)]

    def classify(self, features: Tensor) -> Tensor:
        return self.network.classifier.classify(features)[-1]


def restore_model(checkpoint: Checkpoint, path: Path) -> FrozenModel | TrainedModel:
    """Return the model in evaluation mode. Nothing is downloaded."""
    meta = checkpoint["meta"]
    if not is_frozen(meta):
        return TrainedModel(rebuild(checkpoint, path)).eval()
    encoders = [saved | {"framing": Framing(**saved["framing"])} for saved in harmless(meta["model"]["encoders"], path)]
    with DefaultScope.overwrite_default_scope(SCOPE), Unfilled():
        model = FrozenModel(
            [Encoder(**saved) for saved in encoders], Hierarchy.from_dict(meta["hierarchy"]), meta["model"]["amp"]
        )
    load_weights(model, checkpoint["state_dict"], path)
    return model.eval()


def restore_reader(checkpoint: Checkpoint, spans: Sequence[slice]) -> Reader:
    """`spans` are the columns of the model's encoders."""
    meta, saved = checkpoint["meta"], checkpoint.get("familiarity")
    return Reader(Hierarchy.from_dict(meta["hierarchy"]), meta["labels_per_class"], saved and Familiarity(spans, saved))
