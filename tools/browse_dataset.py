"""See `python tools/browse_dataset.py --help`."""

import sys

from hiermatch_mm.cli import browse
from hiermatch_mm.cli.command import run_tool

if __name__ == "__main__":
    sys.exit(run_tool(browse))
