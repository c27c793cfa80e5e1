"""`python -m hiermatch_mm` is the `hiermatch` command."""

import sys

from hiermatch_mm.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
