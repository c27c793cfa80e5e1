"""Reset a model's thresholds from a few labels at a new site, without fitting it again."""

import argparse

from hiermatch_mm.cli.arguments import add_accuracy, add_labels, add_model, model_path, reading
from hiermatch_mm.cli.command import add_device
from hiermatch_mm.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser, "a model folder, which is changed")
    add_labels(parser, optional=True)
    parser.add_argument("--reset", action="store_true", help="in place of LABELS: go back to the fit's own thresholds")
    add_accuracy(parser, closed_set=False)
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis import calibrate
    from hiermatch_mm.reports.summary import answers_in_words

    require(bool(args.labels) != args.reset, "Give either LABELS or --reset.")
    result = calibrate(
        model_path(args), args.labels or None, accuracy=args.accuracy, device=args.device, **reading(args)
    )
    if args.reset:
        print(f"{args.model} has the thresholds of its fit again.")
        return
    print(f"Asked to be right {100 * args.accuracy:g}% of the time:")
    for when in ("before", "after"):
        print(f"  {when.capitalize()}: {answers_in_words(result[when])}")
    print(f"{args.model} now has the thresholds for photos like these. --reset undoes that.")
