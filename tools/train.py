"""See `python tools/train.py --help`."""

import sys

from hiermatch_mm.cli import train
from hiermatch_mm.cli.command import run_tool

if __name__ == "__main__":
    sys.exit(run_tool(train))
