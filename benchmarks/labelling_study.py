"""Simulate a labeller at the page of `hiermatch label`, and plot accuracy against keys and clicks.

The labeller starts with the class tree and no label, and is never wrong. The model is not given the class names.
Each key and each click is one action. A class that is not on show is searched for: letters are typed until it is
among the results, and one click takes it. The model is refitted after every five decisions.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from hiermatch_mm.cli.command import Parser, add_config_options, config_options, count, run_safely
from hiermatch_mm.config import load_config
from hiermatch_mm.encoders.loaded import LoadedEncoders
from hiermatch_mm.errors import require
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.labels import read_catalogue
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.spreadsheet import write_csv
from hiermatch_mm.structures import LabelTable
from hiermatch_mm.web.page import open_page
from studies.labeller import STRATEGIES, Labeller

_SHARE, _LAG, _JUDGED_EVERY = 0.95, 5, 1.1
Curve = list[tuple[int, float]]


class Study:
    def __init__(self, file: str, args: argparse.Namespace) -> None:
        self.options, self.backbone = {"model.names": False} | config_options(args.cfg_options), args.backbone
        catalogue = read_catalogue([file])
        self.train, self.scored = (catalogue.take(catalogue.rows(part)) for part in ("train", args.on))
        require(len(self.scored.images), f"{file} has no {args.on} photos.")
        encoders = {"model.encoders": [{"name": args.backbone}]} if args.backbone else {}
        loaded = LoadedEncoders(
            load_config("configs/recipes/frozen.py", {"dataset.labels": file} | self.options | encoders)
        )
        self.tree, self.loaded = catalogue.labels.hierarchy, loaded
        self.features, self.new = (loaded.embedder.embed(part.images) for part in (self.train, self.scored))
        self.fitter = loaded.fitter_for(self.tree, {}).fixed()
        self.full = self._accuracy(self.train.labels)

    def run(self, strategy: str, seed: int, most: int) -> Iterator[tuple[int, float]]:
        """Yield the actions so far, and the accuracy of what `fit` would make of the labels."""
        with tempfile.TemporaryDirectory() as folder:
            photos, classes = Path(folder, "photos.csv"), Path(folder, "classes.csv")
            write_csv(Output(photos, "study"), ["image"], ([image] for image in self.train.images))
            write_csv(Output(classes, "study"), self.tree.levels, self.tree.paths[-1])
            settings = {"reading": {"taxonomy": classes}, "backbone": self.backbone, "options": self.options}
            with open_page([photos], Path(folder, "new.csv"), **settings) as page:
                page.session.order = np.random.default_rng(seed).permutation(page.session.order)
                given = self.train.labels.as_given()
                labeller = Labeller(page, [page.session.tree.find(given.path(row)) for row in range(len(given))])
                judged_at, reached_at = 20.0, np.inf
                page.learner.load(self.loaded)
                for number, actions in enumerate(STRATEGIES[strategy](labeller), start=1):
                    while number % _LAG == 0 and strategy != "random" and page.learner.take_turn():
                        pass
                    if actions >= judged_at:
                        snapshot, judged_at = page.session.snapshot(), actions * _JUDGED_EVERY
                        assert snapshot.shape.labels is not None
                        accuracy = self._accuracy(snapshot.shape.labels.take(snapshot.labels))
                        yield actions, accuracy
                        reached_at = min(reached_at, actions) if accuracy >= _SHARE * self.full else reached_at
                    if actions >= most and actions > reached_at:
                        return

    def _accuracy(self, labels: LabelTable) -> float:
        log_probs = self.fitter.fit(Examples.independent(self.features, labels))[0](self.new)
        return 100 * float((log_probs.argmax(dim=1).numpy() == self.scored.labels.values[:, -1]).mean())


def actions_to_reach(curve: Curve, accuracy: float) -> float:
    """Where the curve first crosses it, between its two points."""
    for (before, low), (after, high) in zip([(0, 0.0), *curve], curve, strict=False):
        if high >= accuracy:
            return before + (after - before) * (accuracy - low) / (high - low)
    return np.inf


def plot(results: dict[str, dict], path: str) -> None:
    figure, panels = plt.subplots(
        1, len(results), figsize=(4.6 * len(results), 3.5), squeeze=False, layout="constrained"
    )
    for panel, (name, found) in zip(panels[0], results.items(), strict=True):
        for strategy, curves in found["curves"].items():
            actions = np.linspace(20, min(curve[-1][0] for curve in curves), 200)
            each = np.array([np.interp(actions, np.array(curve)[:, 0], np.array(curve)[:, 1]) for curve in curves])
            panel.plot(actions, each.mean(axis=0), label=strategy)
            panel.fill_between(actions, each.min(axis=0), each.max(axis=0), alpha=0.2, linewidth=0)
        panel.axhline(_SHARE * found["full"], color="grey", linestyle="--", linewidth=1, label="95% of every label's")
        panel.set(title=name, xlabel="Keys and clicks", ylabel="Top-1 (%)", xlim=0, ylim=(30, 100))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0][0].legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def run(args: argparse.Namespace) -> None:
    results = {}
    for file in args.labels:
        study, curves = Study(file, args), dict[str, list[Curve]]()
        print(f"{file}: {study.full:.1f} with every label", flush=True)
        for strategy in args.strategies:
            curves[strategy] = [list(study.run(strategy, seed, args.actions)) for seed in range(args.seeds)]
            needed = [actions_to_reach(curve, _SHARE * study.full) for curve in curves[strategy]]
            print(f"  {strategy}: {np.mean(needed):.0f} actions ({', '.join(f'{n:.0f}' for n in needed)})", flush=True)
        results[Path(file).resolve().parent.name] = {"full": study.full, "curves": curves}
    if args.json:
        Path(args.json).write_text(json.dumps(results))
    if args.plot:
        plot(results, args.plot)


def parser() -> Parser:
    parser = Parser(description=__doc__)
    parser.add_argument("labels", nargs="+", help="label files with every finest label, and a test split")
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=list(STRATEGIES))
    parser.add_argument("--on", choices=("val", "test"), default="test", help="tune on val only (default: test)")
    parser.add_argument("--seeds", type=count, default=3, help="random orders of the photos (default: 3)")
    parser.add_argument("--actions", type=count, default=400, help="go on to so many at least (default: 400)")
    parser.add_argument("--backbone", help="one encoder in place of the default recipe's")
    parser.add_argument("--plot", metavar="FILE.png")
    parser.add_argument("--json", metavar="FILE.json", help="write the curves")
    add_config_options(parser)
    return parser


if __name__ == "__main__":
    arguments = parser().parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
