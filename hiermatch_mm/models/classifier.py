"""A backbone and a head: the network that is trained, averaged and exported."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from torch import Tensor

from hiermatch_mm.errors import HierMatchError, blame
from hiermatch_mm.models.backbones.weights import is_pretrained, names_weights
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, LabelTable

_FROZEN_LENGTH = 10.0  # so that a head's weights of ordinary size give confident logits


class Classifier(BaseModule):
    """Maps normalised images to log-probabilities `[n, classes]` per level, coarse to fine.

    Args:
        backbone: Any registered backbone. Of several outputs the last is used; feature maps and
            tokens are averaged.
        head: Built with `in_features` and `hierarchy`.
        input_shape: The shape of one input, from which the number of features is found.
        neck: Applied to the backbone's output, as in mmpretrain.
        amp: Run the backbone in bfloat16. The head always runs in float32.
        frozen: Train only the head, on features less their `centre` and scaled to unit length.
            Inputs may then also be what `embed` gave for the images.
        lift_rare: In evaluation, divide each finest class's probability by its share of the images
            to this power (logit adjustment). That trades overall for per-class accuracy.

    Attributes:
        amp_in_training: As `amp`, but for training alone, so that scores are those of the saved model.
    """

    centre: Tensor
    log_shares: Tensor

    def __init__(
        self,
        backbone: dict[str, Any],
        head: dict[str, Any],
        hierarchy: Hierarchy,
        input_shape: Sequence[int],
        neck: dict[str, Any] | None = None,
        amp: bool = False,
        frozen: bool = False,
        lift_rare: float = 0.0,
    ) -> None:
        super().__init__()
        self.amp, self.frozen, self.lift_rare = amp, frozen, lift_rare
        self.amp_in_training = False
        self.register_buffer("log_shares", torch.zeros(hierarchy.sizes[-1]), persistent=lift_rare != 0)
        self.architecture = [
            sorted((key, repr(value)) for key, value in (part or {}).items() if not names_weights(key, value))
            for part in (backbone, neck)
        ]
        with blame("model.backbone"):
            kind = backbone["type"] if callable(backbone["type"]) else MODELS.get(backbone["type"])
            shape = {"input_shape": tuple(input_shape)} if getattr(kind, "needs_input_shape", False) else None
            self.backbone = MODELS.build(backbone, default_args=shape)
        with blame("model.neck"):
            self.neck = None if neck is None else MODELS.build(neck)
        self.eval()
        try:
            with torch.no_grad():
                self.num_features: int = self._pooled(torch.zeros(1, *input_shape)).shape[1]
        except (RuntimeError, AssertionError) as error:
            raise HierMatchError(f"The backbone cannot take inputs of shape {tuple(input_shape)}: {error}") from error
        if frozen:
            self.requires_grad_(False)
            self.register_buffer("centre", torch.zeros(self.num_features))
        self.train()
        self.head = MODELS.build(head, default_args={"in_features": self.num_features, "hierarchy": hierarchy})
        if frozen:  # few labels leave most directions of a random start untouched, as noise
            for layer in self.head.modules():
                if isinstance(layer, torch.nn.Linear):
                    torch.nn.init.zeros_(layer.weight)
        for parameter in self.parameters():
            if parameter.ndim == 4:
                parameter.data = parameter.data.to(memory_format=torch.channels_last)

    def prepare(self, labels: LabelTable) -> None:
        self.log_shares.copy_(torch.from_numpy(labels.class_shares()[-1]).log())

    def pretrained_parameters(self) -> list[Tensor]:
        """Return the parameters that `init_weights` reads from a file."""
        return [parameter for part in self.modules() if is_pretrained(part) for parameter in part.parameters()]

    def train(self, mode: bool = True) -> "Classifier":
        super().train(mode)
        if self.frozen:
            self.backbone.eval()
            if self.neck is not None:
                self.neck.eval()
        return self

    def embed(self, inputs: Tensor) -> Tensor:
        """Return the backbone's pooled output, as float32 `[n, features]`."""
        device = inputs.device.type
        wrapped = torch.is_autocast_enabled(device)  # by an AmpOptimWrapper, whose type then holds
        amp = self.amp or (self.amp_in_training and self.backbone.training and not wrapped)
        enabled = amp or wrapped
        dtype = torch.bfloat16 if amp else torch.get_autocast_dtype(device)
        # With the cache on, weights cast in a no-grad pass would be reused, and get no gradient.
        with torch.autocast(device, dtype, enabled, cache_enabled=False):
            return self._pooled(inputs).float()

    def forward(self, inputs: Tensor) -> list[Tensor]:
        return self.classify(inputs if self.frozen and inputs.ndim == 2 else self.embed(inputs))

    def classify(self, features: Tensor) -> list[Tensor]:
        if self.frozen:
            features = torch.nn.functional.normalize(features - self.centre, dim=1) * _FROZEN_LENGTH
        with torch.autocast(features.device.type, enabled=False):
            levels = self.head(features)
        if self.lift_rare and not self.training:
            levels = [*levels[:-1], (levels[-1] - self.lift_rare * self.log_shares).log_softmax(dim=1)]
        return levels

    def _pooled(self, inputs: Tensor) -> Tensor:
        outputs = self.backbone(inputs)
        if self.neck is not None:
            outputs = self.neck(outputs)
        while isinstance(outputs, (tuple, list)):  # torch 2.6 cannot compile a union of types
            outputs = outputs[-1]
        if outputs.ndim == 4:
            # Unlike mean(), this gives a gradient that is still channels-last.
            return torch.nn.functional.avg_pool2d(outputs, outputs.shape[2:]).flatten(1)
        return outputs.mean(dim=1) if outputs.ndim == 3 else outputs
