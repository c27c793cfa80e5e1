"""Measure whether the default recipe's score and answers hold on a set's test photos, and on photos of other things.

Only the training photos' labels reach the model, as if the file had no other split. Labels are hidden at random
to make each budget.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.apis.advising import rows_to_label
from hiermatch_mm.apis.frozen import Prepared
from hiermatch_mm.cli.command import Parser, add_config_options, config_options, count, run_safely
from hiermatch_mm.config import load_config
from hiermatch_mm.datasets import Photos
from hiermatch_mm.errors import require
from hiermatch_mm.evaluation.calibration import calibrate
from hiermatch_mm.features.assessment import Examples, Taught, cross_validate
from hiermatch_mm.features.head import RidgeHead
from hiermatch_mm.images.inspection import readable
from hiermatch_mm.labels import Catalogue, read_catalogue
from hiermatch_mm.structures import Hierarchy, LabelTable, Provenance
from studies.draws import ALL, Figures, draw_labels, mean_and_spread

CASES = ("default", "random_folds", "group_column", "suggested", "new_classes", "new_classes_unlabelled")


class Study:
    """`foreign` are the features of images from another world."""

    def __init__(self, prepared: Prepared, train: Catalogue, scored: Catalogue, foreign: Tensor) -> None:
        self.head, self.train, self.truth, self.foreign = prepared.head, train, scored.labels, foreign
        self.features, self.scored = (prepared.embedder.embed(part.images) for part in (train, scored))

    def run(self, case: str, labels: LabelTable, seed: int) -> Figures:
        head, tree, rows = self.head, labels.hierarchy, np.arange(len(labels))
        suggested, kept = np.zeros(len(labels), dtype=bool), np.arange(tree.sizes[-1])
        if case == "suggested":  # two more for each class
            classify = head.classifier(self.features, labels)
            suggested[rows_to_label(classify, self.features, head.spans, labels, 2 * len(kept))] = True
            labels = self.train.labels.truncate(np.where(suggested, tree.depth, labels.depths))
        if case.startswith("new_classes"):  # a fifth of them, whose photos are gone or have no label
            kept = np.sort(np.random.default_rng(seed).permutation(kept)[len(kept) // 5 :])
            known = np.isin(self.train.labels.values[:, -1], kept)
            smaller = Hierarchy.from_paths(tree.levels, [tree.paths[-1][at] for at in kept])
            labels = LabelTable.from_paths(smaller, (labels.path(row) if known[row] else () for row in rows.tolist()))
            head = RidgeHead(head.spans, None if head.names is None else head.names[kept], head.settings)
            rows = rows[known] if case == "new_classes" else rows
        groups = self.train.groups if case == "group_column" else np.full(len(labels), -1)
        provenance = readable(replace(self.train, labels=labels, groups=groups).take(rows), False)[1].provenance
        provenance = Provenance.independent(len(rows)) if case == "random_folds" else provenance
        examples = Examples(self.features[rows], labels.take(rows), replace(provenance, suggested=suggested[rows]))
        return self._measure(head, examples, np.isin(self.truth.values[:, -1], kept), seed)

    def _measure(self, head: RidgeHead, examples: Examples, known: np.ndarray, seed: int) -> Figures:
        model = Taught.fit(head, examples)
        found = cross_validate(model, examples, head, 5, seed)
        require(found and not found.no_score, "These labels cannot support a score.")
        assert found is not None
        reading, foreign = (model.reader(part, model.classify(part)) for part in (self.scored, self.foreign))
        named = np.array(examples.labels.hierarchy.paths[-1])[reading.paths[:, -1]]
        right = (named == np.array(self.truth.hierarchy.paths[-1])[self.truth.values[:, -1]]).cumprod(axis=1) > 0
        score, real = found.scores["top1"], _percent(right[known, -1])
        figures = {"score": score, "margin": found.scores["margin"], "really": real, "score less that": score - real}
        for accuracy in (0.95, 0.9):
            thresholds = calibrate(found.trials, accuracy)[0]
            depths = thresholds.depths(reading).numpy()
            hits, finest = (
                right[np.arange(len(depths)), depths - 1],
                depths == model.reader.lengths[reading.paths[:, -1]].numpy(),
            )
            figures[f"right at {accuracy:.0%}"] = _percent(hits[known & (depths > 0)])
            figures[f"answered at {accuracy:.0%}"] = _percent(depths[known] > 0)
        figures["right finest answer"] = _percent((hits & finest)[known])
        figures["foreign answered"] = _percent(thresholds.depths(foreign).numpy() > 0)
        if not known.all():
            coarser = ~known & ~finest & (depths > 0)
            figures["new, named"], figures["new, coarser"] = _percent(finest[~known]), _percent(coarser[~known])
            figures["of those right"] = _percent(hits[coarser])
        return figures


def _percent(values: np.ndarray) -> float:
    return 100 * float(values.mean()) if len(values) else np.nan


def load_study(args: argparse.Namespace) -> Study:
    cfg = load_config(args.recipe, {"dataset.labels": args.labels} | config_options(args.cfg_options))
    photos = Photos(args.labels)
    prepared, catalogue = Prepared.load(cfg, photos.load()), photos.catalogue.take(photos.catalogue.labels.labelled(-1))
    require(len(catalogue.rows(args.on)), f"{args.labels} has no {args.on} images with a finest label.")
    rng = np.random.default_rng(0)
    blank = [np.full((64, 64, 3), rng.integers(256, size=3), np.uint8) for _ in range(20)]
    noise = [rng.integers(256, size=(side, side, 3), dtype=np.uint8) for side in (16, 32, 64, 128, 224) * 4]
    others = [
        other.images[row] for other in (read_catalogue([file]) for file in args.foreign) for row in other.rows(args.on)
    ]
    foreign = torch.cat([prepared.embedder.embed(pictures) for pictures in ([*blank, *noise], others) if pictures])
    train, scored = (catalogue.take(catalogue.rows(part)) for part in ("train", args.on))
    return Study(prepared, train, scored, foreign)


def run(args: argparse.Namespace) -> None:
    study = load_study(args)
    for fine, budget in ((args.fine, f"{args.fine} + {args.coarse}"), (ALL, "every label")):
        for case in args.cases:
            if (case == "group_column" and (study.train.groups < 0).all()) or (case == "suggested" and fine == ALL):
                continue
            labels = (draw_labels(study.train.labels, fine, args.coarse, seed) for seed in range(args.seeds))
            draws = [study.run(case, drawn, seed) for seed, drawn in enumerate(labels)]
            print(f"{budget}, {case}: {mean_and_spread(draws)}", flush=True)


def parser() -> Parser:
    parser = Parser(description=__doc__)
    parser.add_argument("labels", help="a label file or class folders, with finest labels and a test split")
    parser.add_argument("--foreign", nargs="+", default=[], metavar="LABELS", help="such sets, of other things")
    parser.add_argument("--recipe", default="configs/recipes/frozen.py", help="a frozen config")
    parser.add_argument("--fine", type=count, default=4, help="finest labels per class (default: 4)")
    parser.add_argument("--coarse", type=count, default=8, help="labels of its parent, per class (default: 8)")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES, help="default: all")
    parser.add_argument("--on", choices=("val", "test"), default="test", help="tune on val only (default: test)")
    parser.add_argument("--seeds", type=count, default=3, help="draws of labels and folds (default: 3)")
    add_config_options(parser)
    return parser


if __name__ == "__main__":
    arguments = parser().parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
