"""The fitted classifier, as a module that can be saved and exported."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from hiermatch_mm.estimators.projection import Projection

NAME_SCALE = 100.0  # about what models of images and text multiply their cosines by


def name_logits(features: Tensor, names: Mapping[str, Tensor], widths: Sequence[int]) -> Tensor:
    """Return the zero-shot logits `[n, classes]`. `names` has `[classes, width]` under some views' numbers."""
    views = features.split(list(widths), dim=1)
    first, *others = (NAME_SCALE * normalize(views[int(view)]) @ vectors.T for view, vectors in names.items())
    return sum(others, first)


class LinearHead(nn.Module):
    """Maps features `[n, features]` to finest log-probabilities `[n, classes]`.

    Attributes:
        weight: `[components, classes]`, on the projected features.
        names: As for `name_logits`.
        names_weight: What their logits are multiplied by.
    """

    weight: Tensor
    bias: Tensor
    names_weight: Tensor

    def __init__(
        self, projection: Projection, weight: Tensor, bias: Tensor, names: Mapping[str, Tensor], names_weight: float
    ) -> None:
        super().__init__()
        self.projection = projection
        self.names = nn.ParameterDict({view: nn.Parameter(vectors, False) for view, vectors in names.items()})
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias)
        self.register_buffer("names_weight", torch.tensor(names_weight))

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> "LinearHead":
        names = {key.removeprefix("names."): value for key, value in state.items() if key.startswith("names.")}
        return cls(Projection.from_state(state), state["weight"], state["bias"], names, float(state["names_weight"]))

    def forward(self, features: Tensor) -> Tensor:
        logits = torch.addmm(self.bias, self.projection(features), self.weight)
        if self.names:
            logits = logits + self.names_weight * name_logits(features, dict(self.names), self.projection.widths)
        return logits.log_softmax(dim=1)
