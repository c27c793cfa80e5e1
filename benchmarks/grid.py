"""Measure the default head on photo sets, in tidy and untidy situations, beside two controls.

Each cell is a mean over label draws. "right", "answered" and "finest" are of answers that were asked to be 90% right,
and "calibrated" is the share of draws with labels enough for that. The junk photos of one set are the other sets'.
"""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from hiermatch_mm.cli.command import Parser, count, run_safely
from studies.draws import Figures
from studies.measures import measure
from studies.sets import add_set_arguments, load_sets
from studies.situations import SITUATIONS, Situations

COLUMNS = ("top-1", "labelled only", "logistic", "score error", "right", "answered", "finest", "calibrated")


def row(name: str, situation: str, draws: list[Figures]) -> str:
    cells = [name, situation]
    for column in COLUMNS:
        values = [draw[column] for draw in draws if column in draw]
        spread = f" ± {np.std(values, ddof=1):.1f}" if column == "top-1" and len(values) > 1 else ""
        cells.append(f"{np.mean(values):.1f}{spread}" if values else "")
    return f"| {' | '.join(cells)} |"


def run(args: argparse.Namespace) -> None:
    loaded, sets = load_sets(args)
    makers = [
        Situations(
            photos, [other.train for other in sets if other is not photos], lambda tree: loaded.fitter_for(tree, {})
        )
        for photos in sets
    ]
    situations = [name for name in args.situations if name != "junk" or len(sets) > 1]
    cases = [(make, situation, seed) for make in makers for situation in situations for seed in range(args.seeds)]
    jobs = (delayed(measure)(SITUATIONS[situation](make, seed)) for make, situation, seed in cases)
    results: dict[str, dict[str, list[Figures]]] = defaultdict(lambda: defaultdict(list))
    print(f"| set | situation | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 2)}|")
    for (make, situation, _), figures in zip(cases, Parallel(args.jobs, return_as="generator")(jobs), strict=True):
        draws = results[make.photos.name][situation]
        draws.append(figures)
        if len(draws) == args.seeds:
            print(row(make.photos.name, situation, draws), flush=True)
    if args.json:
        Path(args.json).write_text(json.dumps(results))


def parser() -> Parser:
    parser = Parser(description=__doc__)
    add_set_arguments(parser)
    parser.add_argument(
        "--situations",
        nargs="+",
        choices=SITUATIONS,
        default=list(SITUATIONS),
        metavar="NAME",
        help=f"any of {', '.join(SITUATIONS).replace('%', '%%')} (default: all)",
    )
    parser.add_argument("--jobs", type=count, default=-1, help="processes (default: one for each core)")
    parser.add_argument("--json", metavar="FILE.json", help="write each draw's figures")
    return parser


if __name__ == "__main__":
    arguments = parser().parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
