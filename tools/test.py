"""See `python tools/test.py --help`."""

import sys

from hiermatch_mm.cli import test
from hiermatch_mm.cli.command import run_tool

if __name__ == "__main__":
    sys.exit(run_tool(test))
