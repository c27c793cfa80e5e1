"""A backbone and a head: the network that is trained, averaged and exported."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModule
from torch import Tensor

from hiermatch_mm.devices import has_bfloat16
from hiermatch_mm.models.backbones.pooling import build_backbone, pooled
from hiermatch_mm.models.backbones.weights import is_pretrained
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, LabelTable


class Classifier(BaseModule):
    """Maps normalised images to log-probabilities `[n, classes]` per level, coarse to fine.

    Args:
        backbone: Any registered backbone. Of several outputs the last is used; feature maps and
            tokens are averaged.
        head: Built with `in_features` and `hierarchy`.
        input_shape: The shape of one input, from which the number of features is found.
        neck: Applied to the backbone's output, as in mmpretrain.
        amp: Run the backbone in bfloat16, on hardware that has it. The head always runs in float32.
        lift_rare: In evaluation, divide each finest class's probability by its share of the images
            to this power (logit adjustment). That trades overall for per-class accuracy.
        average_mirror: In evaluation, average the features of an image and its mirror image, at twice the cost.
        peft: `LoRA` or `LastBlocks`, to train only a small part of the backbone.

    Attributes:
        amp_in_training: As `amp`, but for training alone, so that scores are those of the saved model.
    """

    log_shares: Tensor

    def __init__(
        self,
        backbone: dict[str, Any],
        head: dict[str, Any],
        hierarchy: Hierarchy,
        input_shape: Sequence[int],
        neck: dict[str, Any] | None = None,
        amp: bool = False,
        lift_rare: float = 0.0,
        average_mirror: bool = False,
        peft: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.amp, self.lift_rare, self.average_mirror = amp, lift_rare, average_mirror
        self.amp_in_training = False
        self.register_buffer("log_shares", torch.zeros(hierarchy.sizes[-1]), persistent=lift_rare != 0)
        self.backbone, self.neck, self.num_features = build_backbone(backbone, neck, input_shape)
        example = torch.zeros(1, *input_shape)
        self.peft = peft and MODELS.build(peft, default_args={"backbone": self.backbone, "example": example})
        self.head = MODELS.build(head, default_args={"in_features": self.num_features, "hierarchy": hierarchy})
        _to_channels_last(self)

    def prepare(self, labels: LabelTable) -> None:
        self.log_shares.copy_(torch.from_numpy(labels.class_shares()[-1]).log())

    def suit(self, device: torch.device) -> None:
        """Give up `amp` on hardware that would emulate bfloat16, which is several times slower than float32."""
        self.amp = self.amp and has_bfloat16(device.type)

    def pretrained_parameters(self) -> list[Tensor]:
        """Return the parameters that `init_weights` reads from a file."""
        return [parameter for part in self.modules() if is_pretrained(part) for parameter in part.parameters()]

    def embed(self, inputs: Tensor) -> Tensor:
        """Return the backbone's pooled output, as float32 `[n, features]`."""
        device = inputs.device.type
        wrapped = torch.is_autocast_enabled(device)  # by an AmpOptimWrapper, whose type then holds
        amp = self.amp or (self.amp_in_training and self.backbone.training and not wrapped)
        enabled = amp or wrapped
        dtype = torch.bfloat16 if amp else torch.get_autocast_dtype(device)
        # With the cache on, weights cast in a no-grad pass would be reused, and get no gradient.
        with torch.autocast(device, dtype, enabled, cache_enabled=False):
            features = pooled(self.backbone, self.neck, inputs).float()
            if self.average_mirror and not self.training:
                features = (features + pooled(self.backbone, self.neck, inputs.flip(-1))) / 2
        return features

    def forward(self, inputs: Tensor, with_features: bool = False) -> Any:
        """With `with_features`, return what `embed` gives, and then the log-probabilities."""
        features = self.embed(inputs)
        return (features, self.classify(features)) if with_features else self.classify(features)

    def classify(self, features: Tensor) -> list[Tensor]:
        with torch.autocast(features.device.type, enabled=False):
            levels = self.head(features)
        if self.lift_rare and not self.training:
            levels = [*levels[:-1], (levels[-1] - self.lift_rare * self.log_shares).log_softmax(dim=1)]
        return levels


def _to_channels_last(network: torch.nn.Module) -> None:
    """A strided 1 x 1 convolution of under 8 channels stays as it is, since on an AVX2 processor PyTorch 2.14
    corrupts memory in its channels-last gradient."""
    for layer in network.modules():
        if not isinstance(layer, torch.nn.Conv2d):
            continue
        if layer.kernel_size == (1, 1) and max(layer.stride) > 1 and layer.in_channels < 8:
            layer.register_forward_pre_hook(_contiguous)
        else:
            layer.weight.data = layer.weight.data.to(memory_format=torch.channels_last)


def _contiguous(layer: torch.nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return inputs[0].contiguous()
