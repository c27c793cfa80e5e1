"""SGD that orthogonalises the updates of convolution filters."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from hiermatch_mm.registry import OPTIMIZERS

_BLOCK = 128


def orthogonalise(matrices: Tensor, rounds: int = 3) -> Tensor:
    """Push the singular values of `[..., rows, columns]` towards 1, by Muon's quintic Newton-Schulz iteration."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalise(matrices.mT, rounds).mT
    matrices = matrices / (matrices.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    # The iteration is X <- p(X X^T) X. Running it on the small square X X^T needs only two products with X.
    gram = matrices @ matrices.mT
    total = identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    for left in reversed(range(rounds)):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        total = factor if total is identity else factor @ total
        gram = factor @ gram @ factor if left else gram
    return total @ matrices


@OPTIMIZERS.register_module()
class FilterMuon(torch.optim.SGD):
    """Muon (Jordan et al., 2024) for convolution filters, and SGD for all other weights.

    Filters are held at unit mean length in place of weight decay, so each convolution must be
    followed by a normalisation. They are orthogonalised 128 at a time, which keeps the cost small.

    Args:
        filter_lr: The filters' rate, as a multiple of `lr`.
        filter_momentum: Their Nesterov momentum.
    """

    def __init__(
        self, params: Iterable[Any], filter_lr: float = 1.0, filter_momentum: float = 0.6, **kwargs: Any
    ) -> None:
        super().__init__(params, **kwargs)
        self.filter_lr, self.filter_momentum = filter_lr, filter_momentum

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        filters = [
            (weight, weight.grad, group["lr"])
            for group in self.param_groups
            for weight in group["params"]
            if weight.ndim == 4 and weight.grad is not None
        ]
        for weight, gradient, rate in filters:
            state = self.state[weight]
            if "filter_velocity" not in state:
                state["filter_velocity"] = torch.zeros_like(weight)
            velocity = state["filter_velocity"].mul_(self.filter_momentum).add_(gradient)
            direction = gradient.add(velocity, alpha=self.filter_momentum).permute(0, 2, 3, 1)  # as it lies in memory
            update = torch.cat([orthogonalise(block) for block in direction.flatten(1).split(_BLOCK)])
            weight.mul_(len(weight) ** 0.5 / weight.norm().clamp(min=1e-12))
            weight.sub_(update.view(direction.shape).permute(0, 3, 1, 2), alpha=rate * self.filter_lr)
            weight.grad = None  # so that SGD passes over it
        super().step()
        for weight, gradient, _ in filters:
            weight.grad = gradient
