"""A memory of the labelled images' embeddings."""

import numpy as np
import torch
from torch import Tensor, nn

from hiermatch_mm.algorithms.running import from_all_ranks
from hiermatch_mm.errors import require
from hiermatch_mm.structures import LabelTable


class MemoryBank(nn.Module):
    """Keeps a moving average of unit length for up to `size` labelled images, the most deeply labelled first.

    Attributes:
        embeddings: `[kept + 1, width]`, zero until an image is seen. The last row takes the images that are not kept.
        labels: `[kept + 1, levels]`, with -1 in the last row.
    """

    embeddings: Tensor
    labels: Tensor
    slots: Tensor

    def __init__(self, size: int, width: int, momentum: float) -> None:
        super().__init__()
        require(min(size, width) > 0 and 0 <= momentum < 1, "A memory needs a size, a width and a momentum below 1.")
        self.size, self.momentum = size, momentum
        self.register_buffer("embeddings", torch.zeros(0, width))
        for name in ("labels", "slots"):
            self.register_buffer(name, torch.zeros(0, dtype=torch.int64), persistent=False)

    def prepare(self, labels: LabelTable) -> None:
        rows = np.random.default_rng(0).permutation(labels.labelled(0))
        rows = np.sort(rows[np.argsort(-labels.depths[rows], kind="stable")][: self.size])
        slots = np.full(len(labels), len(rows))
        slots[rows] = np.arange(len(rows))
        self.slots = torch.from_numpy(slots).to(self.slots)
        self.labels = torch.from_numpy(np.pad(labels.values[rows], ((0, 1), (0, 0)), constant_values=-1)).to(self.slots)
        self.embeddings = self.embeddings.new_zeros(len(rows) + 1, self.embeddings.shape[1])

    @torch.no_grad()
    def update(self, images: Tensor, embeddings: Tensor) -> None:
        """Take in all ranks' rows. An image that is there several times counts with its mean."""
        slots, embeddings = self.slots[from_all_ranks(images)], from_all_ranks(embeddings.detach())
        same = (slots[:, None] == slots).to(embeddings.dtype)
        moved = self.embeddings[slots].lerp(same @ embeddings / same.sum(dim=1, keepdim=True), 1 - self.momentum)
        self.embeddings[slots] = nn.functional.normalize(moved)
