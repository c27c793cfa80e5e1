"""The classifier that a fit on frozen features ends with."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

NAME_SCALE = 100.0  # about what models of images and text multiply their cosines by


def unit_features(features: Tensor, spans: Sequence[slice]) -> Tensor:
    """Scale each encoder's features to unit length."""
    return torch.cat([nn.functional.normalize(features[:, span], dim=1) for span in spans], dim=1)


def column_scales(shares: Tensor | Sequence[float], spans: Sequence[slice]) -> Tensor:
    """Return the factors that give each encoder's unit features its share of a dot product."""
    return torch.as_tensor(shares).sqrt().repeat_interleave(torch.tensor([span.stop - span.start for span in spans]))


def name_logits(features: Tensor, names: Tensor, spans: Sequence[slice]) -> Tensor:
    """Return the zero-shot logits `[n, classes]`. They take features as they are, not centred."""
    return NAME_SCALE * unit_features(features, spans) @ names.T


class LinearHead(nn.Module):
    """Maps joined features `[n, features]` to finest log-probabilities `[n, classes]`.

    Attributes:
        spans: Each encoder's columns.
        names: `[classes, features]`: the class names' vectors, in the columns of the encoders with a text side.
        names_weight: What their logits are multiplied by.
    """

    centre: Tensor
    weight: Tensor
    bias: Tensor
    names: Tensor
    names_weight: Tensor

    def __init__(self, spans: Sequence[slice], classes: int) -> None:
        super().__init__()
        self.spans, length = list(spans), spans[-1].stop
        shapes: dict[str, list[int]] = {
            "centre": [length],
            "weight": [length, classes],
            "bias": [classes],
            "names": [classes, length],
        }
        self.register_buffer("names_weight", torch.zeros(()))
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, features: Tensor) -> Tensor:
        logits = torch.addmm(self.bias, unit_features(features - self.centre, self.spans), self.weight)
        return (logits + self.names_weight * name_logits(features, self.names, self.spans)).log_softmax(dim=1)
