"""Networks that turn pixels into features, and are not trained."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.models.backbones.pooling import build_backbone, pooled
from hiermatch_mm.models.backbones.weights import WEIGHT_SOURCES

_REVISION = 3  # raise it when a change in decoding or pooling makes stored features wrong


class Encoder(nn.Module):
    """Maps uint8 `[n, *framing.shape]` to `[n, num_features]`, with its own normalisation.

    Args:
        name: What messages call it.
        backbone: The config of any registered backbone, and likewise `neck`.
        mean: Per channel, from 0 to 255, and likewise `std`. By default the backbone's own.
        layers: Inner blocks, counted from 1. Their mean patch tokens, normalised and averaged, follow the output.

    Attributes:
        views: The widths of the output, and of the inner layers if there are any.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        backbone: dict[str, Any],
        framing: Framing,
        neck: dict[str, Any] | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        layers: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.name, self.framing = name, framing
        self.backbone, self.neck, width = build_backbone(backbone, neck, framing.shape)
        self.layers, self.views = list(layers), [width]
        self.eval().requires_grad_(False)
        if layers:
            self.views.append(self._inner_width())
        self.num_features = sum(self.views)
        own_mean, own_std = getattr(self.backbone, "normalisation", None) or ([127.5], [64.0])
        statistics = {"mean": list(mean or own_mean), "std": list(std or own_std)}
        for key, values in statistics.items():
            self.register_buffer(key, torch.tensor(values).float().view(-1, 1, 1), persistent=False)
        self.revision: str | None = None  # the hub's commit that the weights came from, if they just did
        self.settings: dict[str, Any] = {
            "name": name,
            "backbone": backbone,
            "neck": neck,
            "framing": asdict(framing),
            **statistics,
            **({"layers": self.layers} if layers else {}),
        }

    def forward(self, images: Tensor) -> Tensor:
        inputs = ((images.float() - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        if self.layers:
            return torch.cat(self._with_inner_layers(inputs), dim=1)
        return pooled(self.backbone, self.neck, inputs).float()

    def _with_inner_layers(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        backbone: Any = self.backbone
        output, maps = backbone.forward_intermediates(inputs, [layer - 1 for layer in self.layers])
        means = torch.stack([found.float().mean(dim=(2, 3)) for found in maps])
        return output.float(), nn.functional.layer_norm(means, means.shape[2:]).mean(dim=0)

    def _inner_width(self) -> int:
        try:
            return self._with_inner_layers(torch.zeros(1, *self.framing.shape))[1].shape[1]
        except (AssertionError, AttributeError, IndexError, RuntimeError) as error:
            raise HierMatchError(
                f"{self.name} cannot give the layers {self.layers}. They must be blocks of one width, in a model of "
                "timm or open_clip."
            ) from error

    @cached_property
    def fingerprint(self) -> str:
        """Covers all that an image's features depend on, and not where the weights came from."""
        backbone = {
            key: value
            for key, value in self.settings["backbone"].items()
            if key != "init_cfg" and not (key in WEIGHT_SOURCES and isinstance(value, str | bool | None))
        }
        settings = self.settings | {"name": None, "backbone": backbone}
        return fingerprint_of([_REVISION, settings], self)


def fingerprint_of(settings: Any, network: nn.Module) -> str:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True, default=repr).encode())
    for value in network.state_dict().values():
        digest.update(value.cpu().contiguous().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()[:20]


def views_of(encoders: Sequence["Encoder | TrainedEncoder"]) -> list[int]:
    """Return the width of each view among their joined features."""
    return [width for part in encoders for width in part.views]


class TrainedEncoder(nn.Module):
    """The backbone of a trained network, in the precision that it was saved with. Its features are not stored."""

    def __init__(self, model: HierMatch) -> None:
        super().__init__()
        self.model = model
        self.framing = Framing(model.image_shape, "crop" if model.keep_ratio else "stretch")
        self.num_features = model.classifier.num_features
        self.views = [self.num_features]

    def forward(self, images: Tensor) -> Tensor:
        self.model.classifier.suit(images.device)
        return self.model.classifier.embed(self.model.data_preprocessor.for_test(images))
