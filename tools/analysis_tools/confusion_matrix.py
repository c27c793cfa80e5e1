"""Plot a checkpoint's confusion matrix on a config's test images, at any level of the tree."""

import argparse
import sys
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure

from hiermatch_mm.apis import test
from hiermatch_mm.artifacts.checkpoint import read_checkpoint
from hiermatch_mm.cli.command import add_config_options, add_overwrite, config_options, run_tool
from hiermatch_mm.config import load_config
from hiermatch_mm.errors import require
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.plots import as_png
from hiermatch_mm.structures import UNKNOWN, Hierarchy

_MOST_NAMED, _MOST = 100, 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="the config file")
    parser.add_argument("checkpoint", type=Path, help="best.pth or an iter_N.pth")
    parser.add_argument("--level", help="by default, the finest")
    parser.add_argument("--out", type=Path, default="confusion.png", metavar="FILE.png", help="default: %(default)s")
    add_overwrite(parser)
    add_config_options(parser)


def run(args: argparse.Namespace) -> None:
    from mmpretrain.evaluation import ConfusionMatrix

    out = Output(args.out, "confusion_matrix", [args.config, args.checkpoint], args.overwrite).check()
    tree = Hierarchy.from_dict(read_checkpoint(args.checkpoint)["meta"]["hierarchy"])
    require(args.level in (None, *tree.levels), f"--level must be one of {', '.join(tree.levels)}.")
    level = tree.levels.index(args.level) if args.level else -1
    size, ancestors = tree.sizes[level], torch.from_numpy(tree.lineages()[:, level])
    require(size <= _MOST, f"A plot cannot show {size:,} classes. Choose a --level with at most {_MOST:,}.")

    samples: list[dict[str, Any]] = []
    test(load_config(args.config, config_options(args.cfg_options)), args.checkpoint, samples)
    predicted, truth = (torch.cat([sample[key] for sample in samples]) for key in ("pred_label", "gt_label"))
    known = truth != UNKNOWN
    require(known.any(), "No test image has a finest label.")
    counts = ConfusionMatrix.calculate(ancestors[predicted[known]], ancestors[truth[known]], num_classes=size)

    order = sorted(range(size), key=tree.paths[level].__getitem__)  # relatives lie side by side
    shares = 100 * counts / counts.sum(dim=1, keepdim=True).clamp(min=1)
    side = min(4.5 + 0.12 * size, 16)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.add_subplot(xlabel="Predicted", ylabel="True")
    image = axes.imshow(shares[order][:, order], cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(image, label="Share of the true class (%)", shrink=0.6)
    if size <= _MOST_NAMED:
        names = [tree.names[level][at] for at in order]
        axes.set_xticks(range(size), names, rotation=90, fontsize=8, parse_math=False)
        axes.set_yticks(range(size), names, fontsize=8, parse_math=False)
    out.write(as_png(figure))
    print(f"{int(counts.trace()):,} of {int(counts.sum()):,} images are on the diagonal. The plot is {args.out}.")


if __name__ == "__main__":
    sys.exit(run_tool(sys.modules[__name__]))
