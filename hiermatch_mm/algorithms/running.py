"""Running state that every rank agrees on."""

import torch
from mmengine.dist import all_gather, all_reduce
from torch import Tensor, nn

from hiermatch_mm.errors import require


def from_all_ranks(rows: Tensor) -> Tensor:
    """Join every rank's rows, in order. All ranks must have equally many, as the sampler's batches do."""
    return torch.cat(all_gather(rows.contiguous())) if len(rows) else rows


class RunningMean(nn.Module):
    """An exponential moving average of weighted rows `[n, size]`, over all ranks.

    It is a ratio of two moving sums, so it has no starting value to forget, and a batch without
    weight leaves it as it was.
    """

    sums: Tensor

    def __init__(self, size: int, momentum: float) -> None:
        super().__init__()
        require(0 <= momentum < 1, f"momentum must be from 0 to below 1, not {momentum}.")
        self.momentum = momentum
        self.register_buffer("sums", torch.zeros(size + 1))  # the last is the sum of weights

    @torch.no_grad()
    def forward(self, rows: Tensor, weights: Tensor) -> Tensor:
        """Take in a batch and return the mean `[size]`, which is 0 until any row has had weight."""
        batch = torch.cat([(rows * weights[:, None]).sum(dim=0), weights.sum()[None]])
        all_reduce(batch, "mean")
        self.sums.lerp_(batch.to(self.sums.dtype), 1 - self.momentum)
        return self.sums[:-1] / self.sums[-1].clamp(min=1e-30)
