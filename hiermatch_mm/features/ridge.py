"""Ridge regression for targets that keep changing."""

import torch
from torch import Tensor


class Ridge:
    """Inverts the inputs' Gram matrix once. Each fit is then one matrix product."""

    def __init__(self, inputs: Tensor, penalty: float) -> None:
        gram = (inputs.T @ inputs).double()
        gram.diagonal().add_(penalty)
        self._inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram)).float()

    def solve(self, sums: Tensor) -> Tensor:
        """Return the weights `[features, outputs]`, given `inputs.T @ targets`."""
        return self._inverse @ sums

    def leverage(self, inputs: Tensor) -> Tensor:
        """Return `[n, 1]`: how much of each of these rows' own target is in its fitted output."""
        return ((inputs @ self._inverse) * inputs).sum(dim=1, keepdim=True).clamp(max=0.999)


def leave_one_out(outputs: Tensor, targets: Tensor, leverage: Tensor) -> Tensor:
    """Return what each row's output would be from a fit without it."""
    return (outputs - leverage * targets) / (1 - leverage)
