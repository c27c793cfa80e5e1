"""Measure the advice on labels: what `suggest` picks, what `audit` doubts, and the clusters that the page offers."""

import argparse
import sys
from dataclasses import replace

import numpy as np

from hiermatch_mm.active.clusters import novel_clusters
from hiermatch_mm.active.label_issues import find_label_issues
from hiermatch_mm.active.selection import next_to_label
from hiermatch_mm.cli.command import Parser, run_safely
from hiermatch_mm.estimators.head import HeadFitter
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.structures import LabelTable
from studies.draws import Figures, corrupt, draw_labels, mean_and_spread, percent
from studies.measures import top1
from studies.sets import PhotoSet, add_set_arguments, load_sets
from studies.situations import Scored


def suggest(photos: PhotoSet, fitter: HeadFitter, seed: int, coarse: int = 0) -> Figures:
    """To 2 fine labels per class, add as many again: at random, or as suggested."""
    start, more = photos.with_labels(draw_labels(photos.truth, 2, coarse, seed)), 2 * photos.truth.hierarchy.sizes[-1]
    head, evidence = fitter.fit(start)
    picks = {
        "random": np.random.default_rng(seed).permutation(start.labels.unlabelled(-1))[:more],
        "suggested": next_to_label(head, head.projection, start, more, seed),
    }
    figures, scored = {}, Scored(*photos.scored, np.ones(len(photos.scored[1])))
    for name, rows in picks.items():
        depths = start.labels.depths
        depths[rows] = photos.truth.hierarchy.depth
        figures[name] = top1(
            fitter.fixed(evidence).fit(replace(start, labels=photos.truth.truncate(depths)))[0], scored
        )
    return figures


def suggest_with_coarse(photos: PhotoSet, fitter: HeadFitter, seed: int) -> Figures:
    """The same, with 8 coarse labels per class besides."""
    return suggest(photos, fitter, seed, coarse=8)


def audit(photos: PhotoSet, fitter: HeadFitter, seed: int) -> Figures:
    """Of 2 fine and 8 coarse labels per class, a twentieth are wrong."""
    labels, wrong = corrupt(draw_labels(photos.truth, 2, 8, seed), 0.05, seed)
    scores = find_label_issues(fitter.fixed(), photos.with_labels(labels)).score
    return {"really wrong in the top 5%": percent(np.isin(np.argsort(-scores)[: len(wrong)], wrong))}


def clusters(photos: PhotoSet, fitter: HeadFitter, seed: int) -> Figures:
    """Three classes have no label, and the others 8. A class is found if it is most of some cluster."""
    classes, drawn = photos.truth.values[:, -1], draw_labels(photos.truth, 8, 0, seed)
    hidden = np.random.default_rng(seed).permutation(np.unique(classes))[:3]
    labels: LabelTable = drawn.truncate(drawn.depths * ~np.isin(classes, hidden))
    projection = fitter.fixed().fit(Examples.independent(photos.train, labels))[0].projection
    candidates, labelled = labels.unlabelled(-1), labels.labelled(-1)
    found = novel_clusters(projection(photos.train[candidates]), projection(photos.train[labelled]))
    mostly = {at for members in found for at in hidden if np.mean(classes[candidates[members]] == at) > 0.5}
    return {"found": 100 * len(mostly) / len(hidden), "clusters": len(found)}


EXPERIMENTS = {experiment.__name__: experiment for experiment in (suggest, suggest_with_coarse, audit, clusters)}


def run(args: argparse.Namespace) -> None:
    for photos in load_sets(args)[1]:
        for name in args.experiments:
            draws = [EXPERIMENTS[name](photos, replace(photos.fitter, seed=seed), seed) for seed in range(args.seeds)]
            print(f"{photos.name}, {name}: {mean_and_spread(draws)}", flush=True)


def parser() -> Parser:
    parser = Parser(description=__doc__)
    add_set_arguments(parser)
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS), help="default: all")
    return parser


if __name__ == "__main__":
    arguments = parser().parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
