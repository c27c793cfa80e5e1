"""Score a model at each level, on the images labelled at that level."""

import argparse
import json

from hiermatch_mm.cli.arguments import add_accuracy, add_labels, add_model, model_path, reading
from hiermatch_mm.cli.command import add_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_labels(parser)
    parser.add_argument(
        "--split", choices=("train", "val", "test", "all"), help="default: test if the labels have one, and else all"
    )
    add_accuracy(parser)
    add_device(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis import Model, evaluate
    from hiermatch_mm.reports.summary import answers_in_words
    from hiermatch_mm.reports.tables import print_scores

    model = Model(model_path(args), args.device)
    result = evaluate(
        model, args.labels, split=args.split, accuracy=args.accuracy, closed_set=args.closed_set, **reading(args)
    )
    if args.json:
        print(json.dumps(result))
        return
    print_scores({result["split"]: result}, with_others=False)
    print(f"Asked to be right {100 * args.accuracy:g}% of the time: {answers_in_words(result['answers'])}")
