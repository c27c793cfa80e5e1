"""A picture of training batches: each image, its views and its labels."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor

from hiermatch_mm.outputs import Output
from hiermatch_mm.structures import UNKNOWN, Hierarchy

Strip = tuple[str, Tensor, dict[str, Tensor]]
"""A title, labels `[n, levels]`, and uint8 images `[n, channels, height, width]` by view."""


def draw_batch(strips: Sequence[Strip], hierarchy: Hierarchy, out: Output) -> None:
    """Draw one block per strip, with a column per image and a row per view."""
    columns = max(len(labels) for _, labels, _ in strips)
    heights = [1.3 * len(views) + 0.16 * hierarchy.depth + 0.4 for _, _, views in strips]
    figure = Figure(figsize=(1.45 * columns + 0.4, sum(heights)), layout="constrained")
    blocks = figure.subfigures(len(strips), 1, squeeze=False, height_ratios=heights)[:, 0]
    for block, (title, labels, views) in zip(blocks, strips, strict=True):
        block.suptitle(title, x=0.005, ha="left", fontweight="bold", fontsize=10, parse_math=False)
        grid = block.subplots(len(views), columns, squeeze=False)
        for axes, (name, images) in zip(grid, views.items(), strict=True):
            axes[0].set_ylabel(name)
            for cell, image in zip(axes, images, strict=False):
                cell.imshow(np.asarray(image.expand(3, -1, -1).permute(1, 2, 0)), interpolation="nearest")
                cell.set(xticks=[], yticks=[])
            for cell in axes[len(images) :]:
                cell.axis("off")
        for cell, row in zip(grid[0], labels.tolist(), strict=False):
            names = ["?" if label == UNKNOWN else hierarchy.names[level][label] for level, label in enumerate(row)]
            lines = [name if len(name) <= 22 else name[:21] + "…" for name in names]
            cell.set_title("\n".join(lines), fontsize=7.5, parse_math=False)
    with out.open() as file:
        figure.savefig(file, format="png", dpi=100)
