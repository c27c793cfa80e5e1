"""Write one HTML page about a run: accuracy, learning curves, classes and mistakes."""

import argparse

from hiermatch_mm.cli.command import add_overwrite
from hiermatch_mm.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a model folder or a work folder")
    parser.add_argument("--out", required=True, metavar="PAGE.html", help="the page to write")
    parser.add_argument(
        "--photos", nargs="+", default=[], metavar="DIR", help="show the worst mistakes' photos, found in these folders"
    )
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis import report

    require(args.out.lower().endswith((".html", ".htm")), "--out must name an .html file.")
    report(args.run, args.out, photos=args.photos, overwrite=args.overwrite)
    print(f"Wrote {args.out}.")
