"""Print a config with its bases merged, and the defaults of its parts written out."""

import argparse
import sys

from hiermatch_mm.cli.command import add_config_options, config_options, run_tool
from hiermatch_mm.config import load_config
from hiermatch_mm.engine.in_force import with_defaults


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="the config file")
    add_config_options(parser)


def run(args: argparse.Namespace) -> None:
    print(with_defaults(load_config(args.config, config_options(args.cfg_options))).pretty_text)


if __name__ == "__main__":
    sys.exit(run_tool(sys.modules[__name__]))
