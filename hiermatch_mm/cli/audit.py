"""Rank the labels that are probably wrong."""

import argparse
from pathlib import Path

from hiermatch_mm.cli.arguments import add_labels, add_model, model_path, reading, table_output
from hiermatch_mm.cli.command import add_device, add_overwrite, count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_labels(parser)
    parser.add_argument("-n", type=count, default=20, help="how many to print (default: 20)")
    parser.add_argument("--out", type=Path, metavar="FILE.csv", help="write the whole ranking to this table")
    add_overwrite(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis import Model, audit
    from hiermatch_mm.reports.spreadsheet import path_from, write_csv

    out = table_output(args, args.labels) if args.out else None
    suspects = audit(Model(model_path(args), args.device), args.labels, **reading(args))
    doubted = [found for found in suspects if found.rival_probability > found.label_probability]
    print(f"For {len(doubted):,} of {len(suspects):,} labels, a model that never saw them prefers another class.")
    for found in doubted[: args.n]:
        print(f"\n{found.image}" + (f" ({found.place})" if found.place else ""))
        print(f"  labelled   {' > '.join(found.label)} ({found.label_probability:.0%})")
        print(f"  looks like {' > '.join(found.rival)} ({found.rival_probability:.0%})")
    if out:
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
        write_csv(out, header, rows)
        print(f"\nWrote the whole ranking to {args.out}.")
