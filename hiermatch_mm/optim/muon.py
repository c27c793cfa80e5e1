"""SGD that orthogonalises the updates of convolution filters."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hiermatch_mm.devices import has_bfloat16
from hiermatch_mm.optim.sgd import SGD
from hiermatch_mm.registry import OPTIMIZERS

_BLOCK = 128


def orthogonalise(matrices: Sequence[Tensor], rounds: int = 3) -> list[Tensor]:
    """Push the singular values of each block of a matrix's rows towards 1, by Muon's Newton-Schulz iteration.

    The iteration is X <- p(X X^T) X. It runs on the small squares X X^T of all blocks together, and so
    needs only two products with X. Rows of zeros make the blocks equal in size, and change nothing.
    """
    blocks = [_in_blocks(matrix) for matrix in matrices]
    counts, side = [len(part) for part in blocks], max(part.shape[1] for part in blocks)
    gram = blocks[0].new_zeros(sum(counts), side, side)
    for part, squares in zip(blocks, gram.split(counts), strict=True):
        squares[:, : part.shape[1], : part.shape[1]] = part @ part.mT
    squared_norms = gram.diagonal(dim1=1, dim2=2).sum(dim=1).add_(1e-14).view(-1, 1, 1)
    gram /= squared_norms
    total = squared_norms.rsqrt()
    for done in range(rounds):
        factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        factor.diagonal(dim1=1, dim2=2).add_(3.4445)
        total = factor @ total if done else factor * total
        if done + 1 < rounds:
            gram = factor @ gram @ factor
    return [
        (squares[:, : part.shape[1], : part.shape[1]] @ part).flatten(0, 1)[: len(matrix)]
        for matrix, part, squares in zip(matrices, blocks, total.split(counts), strict=True)
    ]


def _in_blocks(matrix: Tensor) -> Tensor:
    size = min(len(matrix), _BLOCK)
    return (F.pad(matrix, (0, 0, 0, -len(matrix) % size)) if len(matrix) % size else matrix).unflatten(0, (-1, size))


def has_unit_filters(weight: Tensor) -> bool:
    """Whether a weight is about as long as `FilterMuon` would hold it."""
    return weight.ndim == 4 and abs(float(weight.detach().norm()) / len(weight) ** 0.5 - 1) < 0.1


@OPTIMIZERS.register_module()
class FilterMuon(SGD):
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
        self._step_supports_amp_scaling = False  # so that a gradient scaler unscales for us, and skips overflows

    def spare(self, weights: Iterable[Tensor]) -> None:
        """Train these filters with SGD too. They were learnt at other lengths, and rescaling would undo that."""
        for weight in weights:
            if weight.ndim == 4:
                self.state[weight]["spared"] = True

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        filters = [
            (weight, weight.grad, group["lr"])
            for group in self.param_groups
            for weight in group["params"]
            if weight.ndim == 4 and weight.grad is not None and "spared" not in self.state[weight]
        ]
        directions = [self._direction(weight, gradient) for weight, gradient, _ in filters]
        for (weight, _, rate), update in zip(filters, orthogonalise(directions) if filters else (), strict=True):
            rows = weight.permute(0, 2, 3, 1)
            rows.mul_(len(rows) ** 0.5 / rows.norm().clamp(min=1e-12))
            rows.sub_(update.view(rows.shape), alpha=rate * self.filter_lr)
            weight.grad = None  # so that SGD passes over it
        super().step()
        for weight, gradient, _ in filters:
            weight.grad = gradient

    def _direction(self, weight: Tensor, gradient: Tensor) -> Tensor:
        """Return the gradient with momentum: a row per filter, in the channels-last order that it has in memory."""
        state = self.state[weight]
        if "filter_velocity" not in state:
            state["filter_velocity"] = torch.zeros_like(weight)
        velocity = state["filter_velocity"]
        torch.add(gradient, velocity, alpha=self.filter_momentum, out=velocity)
        rows = gradient.add(velocity, alpha=self.filter_momentum).permute(0, 2, 3, 1).flatten(1)
        return rows.bfloat16() if has_bfloat16(rows.device.type) else rows
