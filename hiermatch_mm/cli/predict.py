"""Name the class of each image, at every level."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from hiermatch_mm.cli.arguments import add_accuracy, add_model, model_path, table_output
from hiermatch_mm.cli.command import add_device, add_overwrite
from hiermatch_mm.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="images, and folders to search for images")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="the table to write: .csv or .xlsx")
    parser.add_argument("--sort", type=Path, metavar="DIR", help="also link each photo into its answer's folder there")
    parser.add_argument("--copy", action="store_true", help="with --sort, make copies in place of links")
    add_overwrite(parser)
    add_accuracy(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    from hiermatch_mm.apis.model import Model, Prediction
    from hiermatch_mm.apis.resumable import resumable_predictions
    from hiermatch_mm.labels.locate import require_some
    from hiermatch_mm.reports.sorting import Sorter
    from hiermatch_mm.reports.spreadsheet import as_path, write_csv
    from hiermatch_mm.reports.summary import predictions_in_words
    from hiermatch_mm.reports.workbook import write_workbook

    out = table_output(args, args.paths, (".csv", ".xlsx"))
    require_some(args.paths)
    require(args.sort or not args.copy, "--copy needs --sort.")
    model = Model(model_path(args), args.device)
    job = (model.version, args.accuracy, args.closed_set)
    sorter = Sorter(args.sort, args.copy, args.paths, job) if args.sort else None
    total = failed = novel = 0
    depths = [0] * (len(model.levels) + 1)

    def rows(predictions: Iterator[Prediction]) -> Iterator[list[str | float | None]]:
        nonlocal total, failed, novel
        for found in predictions:
            total += 1
            if found.error:
                failed += 1
                print(f"error: {found.image}: {found.error}.", file=sys.stderr)
            else:
                depth = model.levels.index(found.answer_level) + 1 if found.answer_level else 0
                depths[depth] += 1
                novel += not (depth or args.closed_set) and (found.novelty or 0) > 0.5
                if sorter:
                    sorter.place(found.image, found.names[:depth])
            pairs = zip(found.names, found.confidence, strict=True)
            cells: list[str | float] = [cell for pair in pairs for cell in pair]
            cells = cells or [""] * (2 * len(model.levels))
            yield [as_path(found.image), *cells, found.answer, found.answer_level, found.error, found.novelty]
        require(total, f"There are no images in {', '.join(args.paths)}.")
        require(failed < total or not args.out.exists(), f"No image could be read, so {args.out} was left as it is.")

    columns = [name for level in model.levels for name in (level, f"{level}_confidence")]
    write = write_workbook if args.out.suffix.lower() == ".xlsx" else write_csv
    with resumable_predictions(model, args.paths, args.out, args.accuracy, args.closed_set) as predictions:
        write(out, ["image", *columns, "answer", "answer_level", "error", "novelty"], rows(predictions))
    print(f"Wrote {total:,} rows to {args.out}." + (f" {failed:,} images could not be read." if failed else ""))
    if failed < total:
        print(predictions_in_words(depths, model.levels, args.accuracy, novel))
    if sorter:
        sorter.finish()
        print(f"The photos are {'copied' if args.copy else 'linked'} into class folders in {args.sort}.")
    return bool(failed)
