"""A small network that trains in minutes on a CPU."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS

# Typical correlations in photos, and what keeps noise from being blown up. Saved weights depend on all three.
_BETWEEN_COLOURS, _BETWEEN_NEIGHBOURS, _FLOOR = 0.85, 0.92, 0.01


class WhitenedConv2d(nn.Conv2d):
    """Convolves patches as if they were whitened first, so that edges and hues are learnt as soon as brightness.

    The whitening goes into the filters, where it costs nothing. It is for photos in general, and needs no data.
    """

    whitening: Tensor

    def __init__(self, before: int, after: int, side: int, padding: int, bias: bool) -> None:
        super().__init__(before, after, side, padding=padding, bias=bias)
        places = torch.cartesian_prod(*[torch.arange(side, dtype=torch.float64)] * 2)
        colours = _BETWEEN_COLOURS + (1 - _BETWEEN_COLOURS) * torch.eye(before, dtype=torch.float64)
        variances, axes = torch.linalg.eigh(torch.kron(colours, _BETWEEN_NEIGHBOURS ** torch.cdist(places, places)))
        self.register_buffer("whitening", (axes / (variances + _FLOOR).sqrt() @ axes.T).float(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        filters = (self.weight.flatten(1) @ self.whitening).view(self.weight.shape)
        return F.conv2d(images, filters.contiguous(memory_format=torch.channels_last), self.bias, padding=self.padding)


@MODELS.register_module()
class ConvNet(nn.Sequential):
    """One convolution per entry of `channels`. Up to `pools` halve the resolution, never the last.

    Pooling comes before BatchNorm and ReLU, which then touch a quarter of the values.

    Args:
        kernels: The side of each one's filters, by default 3. An even one takes a pixel off the feature map.
        whiten: Make the first a `WhitenedConv2d`.
    """

    needs_input_shape = True

    def __init__(
        self,
        channels: Sequence[int] = (32, 64, 128, 512),
        pools: int = 3,
        input_shape: Sequence[int] = (3,),
        kernels: Sequence[int] | None = None,
        whiten: bool = False,
    ) -> None:
        require(channels and min(channels) > 0, f"ConvNet's channels must be counts above 0, not {channels}.")
        kernels = kernels or [3] * len(channels)
        require(
            len(kernels) == len(channels) and min(kernels) > 0,
            f"ConvNet's kernels must be a size above 0 for each of its {len(channels)} channels, not {kernels}.",
        )
        layers: list[nn.Module] = []
        for at, (before, after, side) in enumerate(zip((input_shape[0], *channels), channels, kernels, strict=False)):
            kind = WhitenedConv2d if whiten and at == 0 else nn.Conv2d
            layers.append(kind(before, after, side, padding=(side - 1) // 2, bias=False))
            if at < min(pools, len(channels) - 1):
                layers.append(nn.MaxPool2d(2, ceil_mode=True))
            layers += [nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
        super().__init__(*layers)
