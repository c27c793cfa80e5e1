"""Exact nearest neighbours by dot product."""

import torch
from torch import Tensor

_CHUNK = 1024


def nearest(queries: Tensor, references: Tensor, count: int = 1, own: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return each query's `count` greatest dot products with the references, and their indices. Both are `[n, count]`.

    `own` `[n, references]` marks the references that a query must pass over, such as itself.
    """
    products, indices = torch.empty(len(queries), count), torch.empty(len(queries), count, dtype=torch.int64)
    for start in range(0, len(queries), _CHUNK):
        span = slice(start, start + _CHUNK)
        found = queries[span] @ references.T
        if own is not None:
            found.masked_fill_(own[span], -torch.inf)
        products[span], indices[span] = found.topk(count)
    return products, indices
