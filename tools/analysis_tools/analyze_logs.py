"""Plot what some runs logged against their steps, and print the last value of each."""

import argparse
import sys
from pathlib import Path

from matplotlib.figure import Figure

from hiermatch_mm.artifacts.history import read_history
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.cli.command import add_overwrite, run_tool
from hiermatch_mm.errors import did_you_mean, require
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.plots import as_png


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="WORK_DIR", help="the runs' work folders")
    parser.add_argument("--keys", nargs="+", default=["loss", "top1"], help="losses or metrics (default: loss top1)")
    parser.add_argument("--out", type=Path, default="curves.png", metavar="FILE.png", help="default: %(default)s")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    out = Output(args.out, "analyze_logs", args.runs, args.overwrite).check()
    figure = Figure(figsize=(4.5 * len(args.keys), 3.5), layout="constrained")
    panels = figure.subplots(1, len(args.keys), squeeze=False)[0]
    for folder in args.runs:
        history = [entry for entry in read_history(WorkFolder(folder).history) if entry["kind"] in ("train", "val")]
        require(history, f"{folder} is not the work folder of a network's run.")
        for key, axes in zip(args.keys, panels, strict=True):
            points = [(entry["step"], entry[key]) for entry in history if key in entry]
            require(points, f"{folder} has logged no '{key}'. {did_you_mean(key, {k for e in history for k in e})}")
            axes.plot(*zip(*points, strict=True), marker=".", label=str(folder))
            axes.set(xlabel="Step", ylabel=key)
            print(f"{folder}: {key} is {points[-1][1]:.4g} at step {points[-1][0]:,}")
    panels[0].legend(frameon=False)
    out.write(as_png(figure))


if __name__ == "__main__":
    sys.exit(run_tool(sys.modules[__name__]))
