"""Plot the learning rate of a config's run, for its groups of parameters with the highest and the lowest rate."""

import argparse
import sys
from pathlib import Path

from matplotlib.figure import Figure

from hiermatch_mm.apis.run import idle_runner
from hiermatch_mm.cli.command import add_config_options, add_overwrite, config_options, run_tool
from hiermatch_mm.config import load_config
from hiermatch_mm.engine.schedule import planned_rates
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.plots import as_png


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="the config file")
    parser.add_argument("--out", type=Path, default="schedule.png", metavar="FILE.png", help="default: %(default)s")
    add_overwrite(parser)
    add_config_options(parser)


def run(args: argparse.Namespace) -> None:
    out = Output(args.out, "plot_schedule", [args.config], args.overwrite).check()
    with idle_runner(load_config(args.config, config_options(args.cfg_options))) as runner:
        rates = planned_rates(runner)
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel="Step", ylabel="Learning rate")
    axes.plot(rates.max(axis=1), label="highest")
    if (rates.min(axis=1) < rates.max(axis=1)).any():
        axes.plot(rates.min(axis=1), label="lowest")
        axes.legend(frameon=False)
    axes.set_ylim(bottom=0)
    out.write(as_png(figure))
    print(f"The rate peaks at {rates.max():.3g}, and ends at {rates[-1].max():.3g}. The plot is {args.out}.")


if __name__ == "__main__":
    sys.exit(run_tool(sys.modules[__name__]))
