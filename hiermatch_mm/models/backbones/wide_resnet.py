"""WideResNet (Zagoruyko and Komodakis, 2016) in the form that MixMatch and FixMatch use."""

from collections.abc import Sequence

from torch import Tensor, nn

from hiermatch_mm.errors import require
from hiermatch_mm.registry import MODELS

SLOPE = 0.1


def _activation(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.LeakyReLU(SLOPE, inplace=True))


class _Block(nn.Module):
    """A pre-activation residual block."""

    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.activate = _activation(before)
        self.residual = nn.Sequential(
            nn.Conv2d(before, after, 3, stride, padding=1, bias=False),
            _activation(after),
            nn.Conv2d(after, after, 3, padding=1, bias=False),
        )
        self.project = nn.Conv2d(before, after, 1, stride, bias=False) if before != after or stride > 1 else None

    def forward(self, inputs: Tensor) -> Tensor:
        activated = self.activate(inputs)
        return self.residual(activated).add_(inputs if self.project is None else self.project(activated))


@MODELS.register_module()
class WideResNet(nn.Sequential):
    """WRN-`depth`-`width`. Its output has `64 * width` channels at a quarter of the resolution."""

    needs_input_shape = True

    def __init__(self, depth: int = 28, width: int = 2, input_shape: Sequence[int] = (3,)) -> None:
        require(depth >= 10 and depth % 6 == 4, f"WideResNet's depth must be 10, 16, 22, 28, ..., not {depth}.")
        require(width >= 1, f"WideResNet's width must be at least 1, not {width}.")
        layers: list[nn.Module] = [nn.Conv2d(input_shape[0], 16, 3, padding=1, bias=False)]
        before = 16
        for after, stride in ((16 * width, 1), (32 * width, 2), (64 * width, 2)):
            for block in range((depth - 4) // 6):
                layers.append(_Block(before, after, 1 if block else stride))
                before = after
        super().__init__(*layers, _activation(before))
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, a=SLOPE, mode="fan_out")
