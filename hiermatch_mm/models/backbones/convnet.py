"""A small network that trains in minutes on a CPU."""

from collections.abc import Sequence

from torch import nn

from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS


@MODELS.register_module()
class ConvNet(nn.Sequential):
    """One 3 x 3 convolution per entry of `channels`. Up to `pools` halve the resolution, never the last.

    Pooling comes before BatchNorm and ReLU, which then touch a quarter of the values.
    """

    needs_input_shape = True

    def __init__(
        self, channels: Sequence[int] = (32, 64, 128, 512), pools: int = 3, input_shape: Sequence[int] = (3,)
    ) -> None:
        require(channels and min(channels) > 0, f"ConvNet's channels must be counts above 0, not {channels}.")
        layers: list[nn.Module] = []
        for number, (before, after) in enumerate(zip((input_shape[0], *channels), channels, strict=False), start=1):
            layers.append(nn.Conv2d(before, after, 3, padding=1, bias=False))
            if number <= min(pools, len(channels) - 1):
                layers.append(nn.MaxPool2d(2, ceil_mode=True))
            layers += [nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
        super().__init__(*layers)
