"""SGD that orthogonalises the updates of convolution filters."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hiermatch_mm.engine.precision import has_bfloat16
from hiermatch_mm.registry import OPTIMIZERS

_BLOCK = 128


def orthogonalise(matrices: Tensor, rounds: int = 3) -> Tensor:
    """Push the singular values of `[n, rows, columns]` towards 1, by Muon's quintic Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, rounds).mT
    # The iteration is X <- p(X X^T) X. Running it on the small square X X^T needs only two products with X.
    gram = matrices @ matrices.mT
    squared_norms = gram.diagonal(dim1=1, dim2=2).sum(dim=1).add_(1e-14).view(-1, 1, 1)
    gram /= squared_norms
    for done in range(rounds):
        factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        factor.diagonal(dim1=1, dim2=2).add_(3.4445)
        total: Tensor = factor @ total if done else factor * squared_norms.rsqrt()
        if done + 1 < rounds:
            gram = factor @ gram @ factor
    return total @ matrices


def _in_blocks(rows: Tensor) -> Tensor:
    """Orthogonalise each block of a matrix's rows. Rows of zeros fill the last, and change nothing."""
    size = min(len(rows), _BLOCK)
    filled = F.pad(rows, (0, 0, 0, -len(rows) % size)) if len(rows) % size else rows
    return orthogonalise(filled.unflatten(0, (-1, size))).flatten(0, 1)[: len(rows)]


@OPTIMIZERS.register_module()
class FilterMuon(torch.optim.SGD):
    """Muon (Jordan et al., 2024) for convolution filters, and SGD for all other weights.

    Filters are held at unit mean length in place of weight decay, so each convolution must be
    followed by a normalisation. To keep the cost small they are orthogonalised 128 at a time, in
    bfloat16 where the hardware has it.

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
            velocity = state["filter_velocity"]
            torch.add(gradient, velocity, alpha=self.filter_momentum, out=velocity)
            direction = gradient.add(velocity, alpha=self.filter_momentum).permute(0, 2, 3, 1)  # as it lies in memory
            dtype = torch.bfloat16 if has_bfloat16(weight.device.type) else weight.dtype
            update = _in_blocks(direction.flatten(1).to(dtype))
            weight.mul_(len(weight) ** 0.5 / weight.norm().clamp(min=1e-12))
            weight.sub_(update.reshape(direction.shape).permute(0, 3, 1, 2), alpha=rate * self.filter_lr)
            weight.grad = None  # so that SGD passes over it
        super().step()
        for weight, gradient, _ in filters:
            weight.grad = gradient
