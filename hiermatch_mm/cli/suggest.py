"""Pick the images whose finest label would help most, as a table for experts to fill in."""

import argparse
from pathlib import Path

from hiermatch_mm.cli.arguments import add_labels, add_model, model_path, reading, table_output
from hiermatch_mm.cli.command import add_device, add_overwrite, count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_labels(parser)
    parser.add_argument("-n", type=count, default=200, help="how many images (default: 200)")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="FILE", help="the table to write: .csv, or .xlsx with thumbnails"
    )
    add_overwrite(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis import Model, suggest
    from hiermatch_mm.reports.spreadsheet import path_from, write_csv
    from hiermatch_mm.reports.suggestion_book import write_suggestion_book

    out = table_output(args, args.labels, (".csv", ".xlsx"))
    model = Model(model_path(args), args.device)
    suggestions = suggest(model, args.labels, args.n, **reading(args))
    likely = [
        [f"{' > '.join(path[len(found.label) :])} ({prob:.0%})" for path, prob in found.candidates]
        for found in suggestions
    ]
    pairs = zip(suggestions, likely, strict=True)
    if args.out.suffix.lower() == ".xlsx":
        pages = ((found.image, " > ".join(found.label), "\n".join(names), found.group) for found, names in pairs)
        write_suggestion_book(out, model.hierarchy, pages)
    else:
        blank = [""] * len(model.levels)
        rows = (
            [path_from(args.out, found.image), *found.label, *blank[len(found.label) :], found.group, "; ".join(names)]
            for found, names in pairs
        )
        write_csv(out, ["image", *model.levels, "ask_about", "candidates"], rows)
    print(f"Wrote {len(suggestions):,} images to {args.out}. Fill in their labels, then give `fit` both files.")
