"""Measure the score without the right groups, and the answers on classes and subjects that the model has not seen.

Every case has 4 fine and 8 coarse labels per class. The foreign photos of one set are the other sets'.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.cli.command import Parser, run_safely
from hiermatch_mm.estimators.assessment import FitResult, fit_and_assess
from hiermatch_mm.estimators.calibration import Calibrator
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.structures import Hierarchy, LabelTable
from studies.draws import Figures, draw_labels, mean_and_spread, percent
from studies.sets import PhotoSet, add_set_arguments, load_sets

CASES = ("default", "no_group_column", "no_groups", "new_classes", "new_classes_coarse")


def fit_case(photos: PhotoSet, case: str, seed: int) -> tuple[FitResult, np.ndarray]:
    """Return the model, and which scored photos are of its classes.

    A fifth of the classes may be new. Their training photos then have no label, or keep their coarse ones.
    """
    labels, fitter = draw_labels(photos.truth, 4, 8, seed), replace(photos.fitter, seed=seed)
    tree, kept = labels.hierarchy, np.arange(labels.hierarchy.sizes[-1])
    if case.startswith("new_classes"):
        kept = np.sort(np.random.default_rng(seed).permutation(kept)[len(kept) // 5 :])
        smaller = Hierarchy.from_paths(tree.levels, [tree.paths[-1][at] for at in kept])
        is_known, parents = np.isin(photos.truth.values[:, -1], kept), {path[:-1] for path in smaller.paths[-1]}
        parents = parents if case.endswith("coarse") else set()
        paths = [labels.path(row)[: tree.depth - (not is_known[row])] for row in range(len(labels))]
        paths = [path if known or path in parents else () for path, known in zip(paths, is_known, strict=True)]
        labels = LabelTable.from_paths(smaller, paths)
        fitter = replace(fitter, names={view: names[kept] for view, names in fitter.names.items()})
    train = photos.with_labels(labels, use_group_column=case != "no_group_column")
    train = Examples.independent(photos.train, labels) if case == "no_groups" else train
    return fit_and_assess(fitter, train, with_gains=False), np.isin(photos.scored[1].values[:, -1], kept)


def measure(photos: PhotoSet, result: FitResult, known: np.ndarray, foreign: Tensor) -> Figures:
    (features, truth), reader, found = photos.scored, result.model.reader, result.assessment
    reading = reader(features, result.head(features))
    named = np.array(reader.decoder.hierarchy.paths[-1])[reading.paths[:, -1]]
    right = (named == np.array(truth.hierarchy.paths[-1])[truth.values[:, -1]]).cumprod(axis=1) > 0
    thresholds = Calibrator(found.calibration_set if found else None).thresholds(0.9)[0]
    depths = thresholds.depths(reading).numpy()
    hits, is_finest = right[np.arange(len(depths)), depths - 1], depths == reader.lengths[reading.paths[:, -1]].numpy()
    figures = {
        "score error": (found.scores if found else {}).get("top1", np.nan) - percent(right[known, -1]),
        "right": percent(hits[known & (depths > 0)]),
        "right finest answer": percent((hits & is_finest)[known]),
    }
    if len(foreign):
        figures["foreign answered"] = percent(thresholds.depths(reader(foreign, result.head(foreign))).numpy() > 0)
    if not known.all():
        coarser = ~known & ~is_finest & (depths > 0)
        figures["new, named"], figures["new, coarser"] = percent(is_finest[~known]), percent(coarser[~known])
        figures["of those right"] = percent(hits[coarser])
    return figures


def run(args: argparse.Namespace) -> None:
    sets = load_sets(args)[1]
    for photos in sets:
        foreign = torch.cat([other.scored[0][: 200 * (other is not photos)] for other in sets])
        for case in args.cases:
            if case != "no_group_column" or (photos.catalogue.groups >= 0).any():
                draws = [measure(photos, *fit_case(photos, case, seed), foreign) for seed in range(args.seeds)]
                print(f"{photos.name}, {case}: {mean_and_spread(draws)}", flush=True)


def parser() -> Parser:
    parser = Parser(description=__doc__)
    add_set_arguments(parser)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="default: all")
    return parser


if __name__ == "__main__":
    arguments = parser().parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
