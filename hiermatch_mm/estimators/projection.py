"""From raw features to the space in which classes are compared."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


def whitening(covariance: Tensor, penalty: float, components: int | None = None) -> Tensor:
    """Return the `[features, components]` principal axes, each over sqrt(its variance + penalty * mean variance)."""
    variances, axes = torch.linalg.eigh(covariance)
    kept = slice(-(components or len(covariance)), None)
    variances = variances[kept].clamp(min=0)
    return axes[:, kept] * (variances + penalty * variances.mean() + 1e-12).rsqrt()


class Projection(nn.Module):
    """Centres the features, and gives each view of them its own axes and length.

    A view is a run of columns, such as one encoder's output.

    Attributes:
        centre: `[features]`.
        axes: `[width, components]` for each view.
        lengths: `[views]`. Their squares are the views' shares of a dot product.
    """

    centre: Tensor
    lengths: Tensor

    def __init__(self, centre: Tensor, axes: Sequence[Tensor], lengths: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("lengths", lengths)
        self.axes = nn.ParameterList(nn.Parameter(matrix, requires_grad=False) for matrix in axes)
        self.widths, self.components = [len(matrix) for matrix in axes], [matrix.shape[1] for matrix in axes]

    @classmethod
    def fit(
        cls, features: Tensor, widths: Sequence[int], components: int | None, weights: Tensor | None = None
    ) -> "Projection":
        """Keep that many principal components in all, with the strongest damped. None keeps the columns as they are."""
        weights = normalize(torch.ones(len(features)) if weights is None else weights, p=1, dim=0)
        centre = weights @ features
        views = ((features - centre) * weights.sqrt()[:, None]).split(list(widths), dim=1)
        if components is None:
            axes = [torch.eye(width) for width in widths]
        else:
            axes = [whitening(view.T @ view, 1.0, max(components // len(widths), 1)) for view in views]
        return cls(centre, axes, torch.full((len(widths),), len(widths) ** -0.5))

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> "Projection":
        """Take it from the state of a module that holds it as `projection`."""
        lengths = state["projection.lengths"]
        return cls(state["projection.centre"], [state[f"projection.axes.{at}"] for at in range(len(lengths))], lengths)

    def undamped(self) -> "Projection":
        """Return the same axes at unit length, which keep the features' own proportions."""
        return Projection(self.centre, [normalize(matrix.data, dim=0) for matrix in self.axes], self.lengths)

    def forward(self, features: Tensor) -> Tensor:
        views = (features - self.centre).split(self.widths, dim=1)
        return torch.cat([normalize(view @ self.axes[at]) * self.lengths[at] for at, view in enumerate(views)], dim=1)
