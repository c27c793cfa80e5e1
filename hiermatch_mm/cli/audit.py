"""Rank the labels that are probably wrong."""

import argparse
from pathlib import Path

from hiermatch_mm.cli.arguments import add_labels, add_model, model_path, reading
from hiermatch_mm.cli.command import count
from hiermatch_mm.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_labels(parser)
    parser.add_argument("-n", type=count, default=20, help="how many to print (default: 20)")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="write the whole ranking to this table")


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis import Predictor, audit
    from hiermatch_mm.reports.spreadsheet import path_from, write_csv

    if args.out:
        require(args.out.suffix.lower() == ".csv", "--out must name a .csv file.")
        require(args.out.resolve() not in map(Path.resolve, map(Path, args.labels)), "--out would replace the labels.")
    suspects = audit(Predictor(model_path(args)), args.labels, **reading(args))
    doubted = [found for found in suspects if found.rival_probability > found.label_probability]
    print(f"For {len(doubted):,} of {len(suspects):,} labels, a model that never saw them prefers another class.")
    for found in doubted[: args.n]:
        print(f"\n{found.image}" + (f" ({found.place})" if found.place else ""))
        print(f"  labelled   {' > '.join(found.label)} ({found.label_probability:.0%})")
        print(f"  looks like {' > '.join(found.rival)} ({found.rival_probability:.0%})")
    if args.out:
        header = ["image", "label", "label_probability", "looks_like", "looks_like_probability", "source"]
        rows = (
            (
                path_from(args.out, found.image),
                " > ".join(found.label),
                found.label_probability,
                " > ".join(found.rival),
                found.rival_probability,
                found.place,
            )
            for found in suspects
        )
        write_csv(args.out, header, rows)
        print(f"\nWrote the whole ranking to {args.out}.")
