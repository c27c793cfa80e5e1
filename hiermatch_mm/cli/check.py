"""Show the class tree and the labels per level, and list every problem."""

import argparse
import json

from hiermatch_mm.cli.arguments import add_labels, reading
from hiermatch_mm.errors import HierMatchError

_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labels(parser, taxonomy=True, skipping=False)
    parser.add_argument("--json", action="store_true", help="print one JSON object, with nothing left out")
    parser.add_argument("--labels-only", action="store_true", help="do not open the images")


def run(args: argparse.Namespace) -> int:
    from hiermatch_mm.apis import check
    from hiermatch_mm.reports.label_summary import print_labels

    try:
        result = check(args.labels, open_images=not args.labels_only, **reading(args))
    except HierMatchError as error:
        if args.json:
            print(json.dumps({"errors": [str(error)]}))
        raise
    problems = len(result.errors) + len(result.bad_images)
    if args.json:
        print(json.dumps(result.to_dict()))
        return bool(problems)
    print_labels(result.labels)
    parts = ", ".join(f"{count:,} {part}" for part, count in result.splits.items() if count)
    print(f"{len(result.labels):,} images ({parts}), {len(result.labels) - result.labels.counts[0]:,} with no label.")
    for account in result.accounts:
        print(account.describe())
    _list("Classes with no training label of their own", result.unlabelled_classes, _SHOWN)
    changed = [f"{was}  ->  {now or 'unknown'}" for was, now in result.changed_names.items()]
    _list("Labels that were not read as typed", changed, len(changed))
    _list("Notices", result.notices, _SHOWN)
    _list("Errors in the labels", result.errors, _SHOWN)
    _list("Images that cannot be read", result.bad_images, len(result.bad_images))
    print(f"\n{problems:,} error(s) to mend." if problems else "\nNo errors.")
    return bool(problems)


def _list(title: str, lines: list[str], shown: int) -> None:
    if lines:
        rest = [f"... and {len(lines) - shown:,} more (--json lists all)."] if len(lines) > shown else []
        print(f"\n{title} ({len(lines):,}):", *lines[:shown], *rest, sep="\n  ")
