"""Measure the frozen recipe on any set of images with finest labels: what each source adds, and its controls.

Labels are hidden at random to make each budget. Needs scikit-learn. The first run embeds every image.
"""

import argparse
import sys
import time
import warnings
from dataclasses import replace

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from hiermatch_mm.apis.advising import doubt_labels, rows_to_label
from hiermatch_mm.apis.frozen import Prepared
from hiermatch_mm.cli.command import Parser, add_config_options, config_options, count, run_safely
from hiermatch_mm.config import load_config
from hiermatch_mm.datasets import ImageSet
from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.evaluation.folds import Classify, in_batches
from hiermatch_mm.evaluation.scores import score_batches
from hiermatch_mm.features.assessment import Examples
from hiermatch_mm.features.head import RidgeHead
from hiermatch_mm.features.linear import name_logits, unit_features
from hiermatch_mm.structures import Hierarchy, LabelTable, Provenance
from studies.draws import ALL, Figures, draw_labels, mean_and_spread

Part = tuple[Tensor, LabelTable]


class Study:
    """Each public method is one experiment, for one draw of labels. Figures are top-1 unless they say otherwise.

    Args:
        code_names: The vectors that the classes would have if their names were codes.
        budget: Finest labels per class, and labels of its parent.
    """

    def __init__(
        self, head: RidgeHead, code_names: Tensor | None, train: Part, val: Part, scored: Part, budget: tuple[int, int]
    ) -> None:
        self.head, self.code_names, self.val, self.scored, self.budget = head, code_names, val, scored, budget
        self.features, self.truth = train
        self.nameless = RidgeHead(head.spans, None, head.settings)

    def sources(self, seed: int) -> Figures:
        """Add fine labels, coarse labels, unlabelled images and names in turn, and take the coarse labels away."""
        labels = self._draw(seed)
        return {
            "logistic regression": self._logistic(labels),
            "fine": self._top1(labels, self.nameless, labels.labelled(-1)),
            "+ coarse": self._top1(labels, self.nameless, labels.labelled(0)),
            "+ unlabelled": self._top1(labels, self.nameless),
            "+ names": self._top1(labels),
            "all but coarse": self._top1(self._draw(seed, coarse=0)),
        }

    def no_labels(self, seed: int) -> Figures:
        if (names := self.head.names) is None:
            return {}
        alone = self._score(lambda features: name_logits(features, names, self.head.spans).log_softmax(dim=1))
        return {"names alone": alone, "with unlabelled images": self._top1(self._draw(seed, 0, 0))}

    def budgets(self, seed: int) -> Figures:
        """Finest labels alone, against logistic regression on the encoder that does best on the scored images."""
        figures: Figures = {}
        for name, fine in (("1", 1), ("2", 2), ("8", 8), ("all", ALL)):
            labels = self._draw(seed, fine, 0)
            figures |= {f"ours {name}": self._top1(labels), f"logistic {name}": self._logistic(labels)}
        return figures

    def wrong_names(self, seed: int) -> Figures:
        if (names := self.head.names) is None:
            return {}
        labels, order = self._draw(seed), np.random.default_rng(seed).permutation(len(names))
        kinds = {"no names": None, "shuffled": names[order], "codes": self.code_names}
        return {kind: self._top1(labels, RidgeHead(self.head.spans, kinds[kind], self.head.settings)) for kind in kinds}

    def noise(self, seed: int) -> Figures:
        """Each encoder alone, and beside noise in place of the others."""
        labels, figures, generator = self._draw(seed), {}, torch.Generator().manual_seed(seed)
        for number, span in enumerate(self.head.spans if len(self.head.spans) > 1 else (), start=1):
            names = None if self.head.names is None else self.head.names[:, span]
            alone = RidgeHead([slice(0, span.stop - span.start)], names, self.head.settings)
            scored, truth = self.scored
            figures[f"{number} alone"] = self._score(
                alone.classifier(self.features[:, span], labels), (scored[:, span], truth)
            )
            noisy = [torch.randn(part.shape, generator=generator) for part in (self.features, scored)]
            noisy[0][:, span], noisy[1][:, span] = self.features[:, span], scored[:, span]
            figures[f"{number} with noise"] = self._score(self.head.classifier(noisy[0], labels), (noisy[1], truth))
        return figures

    def wrong_coarse(self, seed: int) -> Figures:
        """A tenth of the coarse labels are another class of their level."""
        labels = self._draw(seed)
        return {
            "ours": self._top1(
                _corrupt(labels, np.intersect1d(labels.labelled(0), labels.unlabelled(-1)), 0.1, seed)[0]
            )
        }

    def imbalanced(self, seed: int) -> Figures:
        """Classes keep from all to a hundredth of their images, but all their fine labels. Mean per class."""
        labels, rng = self._draw(seed), np.random.default_rng(seed)
        shares = rng.permutation(np.geomspace(1, 0.01, labels.hierarchy.sizes[-1]))[self.truth.values[:, -1]]
        rows = np.union1d(np.flatnonzero(rng.random(len(labels)) < shares), labels.labelled(-1))
        ours = self._score(self.head.classifier(self.features[rows], labels.take(rows)), metric="mean_class")
        return {"ours": ours, "logistic regression": self._logistic(labels, "mean_class")}

    def unknown_classes(self, seed: int) -> Figures:
        """A third of the classes are outside the tree, and their images are among the unlabelled ones."""
        labels, paths = self._draw(seed), self.truth.hierarchy.paths[-1]
        kept = np.sort(np.random.default_rng(seed).permutation(len(paths))[len(paths) // 3 :])
        tree = Hierarchy.from_paths(labels.hierarchy.levels, [paths[at] for at in kept])

        def within(given: LabelTable, truth: LabelTable) -> LabelTable:
            known = np.isin(truth.values[:, -1], kept)
            return LabelTable.from_paths(tree, (given.path(row) if known[row] else () for row in range(len(given))))

        labels, scored = within(labels, self.truth), (self.scored[0], within(self.scored[1], self.scored[1]))
        rows = np.flatnonzero(np.isin(self.truth.values[:, -1], kept))
        return {
            "with them": self._score(self.nameless.classifier(self.features, labels), scored),
            "without": self._score(self.nameless.classifier(self.features[rows], labels.take(rows)), scored),
        }

    def suggest(self, seed: int) -> Figures:
        """To 2 fine labels per class, add twice as many: at random, suggested at once, or in two rounds."""
        start, more = self._draw(seed, 2, 0), 4 * self.truth.hierarchy.sizes[-1]

        def label(labels: LabelTable, rows: np.ndarray) -> LabelTable:
            depths = labels.depths
            depths[rows] = labels.hierarchy.depth
            return self.truth.truncate(depths)

        def advised(labels: LabelTable, count: int) -> LabelTable:
            classify = self.head.classifier(self.features, labels)
            return label(labels, rows_to_label(classify, self.features, self.head.spans, labels, count))

        return {
            "random": self._top1(label(start, np.random.default_rng(seed).permutation(start.unlabelled(-1))[:more])),
            "suggested": self._top1(advised(start, more)),
            "in two rounds": self._top1(advised(advised(start, more // 2), more // 2)),
        }

    def audit(self, seed: int) -> Figures:
        """A twentieth of the labels are another class of their level."""
        rows = (labels := self._draw(seed)).labelled(0)
        labels, wrong = _corrupt(labels.take(rows), np.arange(len(rows)), 0.05, seed)
        examples = Examples(self.features[rows], labels, Provenance.independent(len(rows)))
        top = np.argsort(-doubt_labels(self.head, examples).score)[: len(wrong)]
        return {"really wrong in the top 5%": 100 * float(np.isin(top, wrong).mean())}

    def speed(self, seed: int) -> Figures:
        """One head on 3,000 images, with repeats if there are fewer."""
        rows = np.resize(np.random.default_rng(seed).permutation(len(self.truth)), 3000)
        features, labels, start = self.features[rows], self._draw(seed).take(rows), time.perf_counter()
        self.head.fit(features, labels)
        return {"milliseconds": 1000 * (time.perf_counter() - start)}

    def _draw(self, seed: int, fine: int | None = None, coarse: int | None = None) -> LabelTable:
        fine, coarse = (
            default if given is None else given for given, default in zip((fine, coarse), self.budget, strict=True)
        )
        return draw_labels(self.truth, fine, coarse, seed)

    def _score(self, classify: Classify, part: Part | None = None, metric: str = "top1") -> float:
        features, labels = part or self.scored
        return score_batches(labels, in_batches(classify, features))[0][metric]

    def _top1(self, labels: LabelTable, head: RidgeHead | None = None, rows: np.ndarray | None = None) -> float:
        rows = np.arange(len(labels)) if rows is None else rows
        return self._score((head or self.head).classifier(self.features[rows], labels.take(rows)))

    def _logistic(self, labels: LabelTable, metric: str = "top1") -> float:
        """Its penalty is chosen on the validation images."""
        centre, fine = self.features.mean(dim=0), labels.labelled(-1)

        def fitted(span: slice, inverse_penalty: float) -> Classify:
            model = LogisticRegression(C=inverse_penalty, max_iter=300)
            model.fit(unit_features(self.features[fine] - centre, [span]).numpy(), labels.values[fine, -1])

            def classify(features: Tensor) -> Tensor:
                log_probs = np.full((len(features), labels.hierarchy.sizes[-1]), -np.inf)
                log_probs[:, model.classes_] = model.predict_log_proba(unit_features(features - centre, [span]).numpy())
                return torch.from_numpy(log_probs)

            return classify

        rivals = ([fitted(span, inverse) for inverse in (1, 10, 100)] for span in self.head.spans)
        chosen = (max(some, key=lambda rival: self._score(rival, self.val, metric)) for some in rivals)
        return max(self._score(rival, metric=metric) for rival in chosen)


def _corrupt(labels: LabelTable, rows: np.ndarray, share: float, seed: int) -> tuple[LabelTable, np.ndarray]:
    """Give a share of these rows another class of their label's level. Returns the labels, and those rows."""
    rng, values = np.random.default_rng(seed), labels.values.copy()
    wrong = rng.permutation(rows)[: round(share * len(rows))]
    for row, level in zip(wrong, labels.depths[wrong] - 1, strict=True):
        size = labels.hierarchy.sizes[level]
        values[row, :level], values[row, level] = -1, (values[row, level] + rng.integers(1, max(size, 2))) % size
    return LabelTable(labels.hierarchy, values), wrong


EXPERIMENTS = [name for name in vars(Study) if not name.startswith("_")]


def load_study(args: argparse.Namespace) -> Study:
    options = {"split.budget": None, "split.val_size": 0.1}
    if args.data.endswith(".py"):
        cfg = load_config(args.data, options | config_options(args.cfg_options))
    else:
        dataset = {"dataset.labels": args.data, "dataset.levels": args.levels and args.levels.split(",")}
        cfg = load_config("configs/recipes/frozen.py", options | dataset | config_options(args.cfg_options))
    data = load_data(cfg)[0]
    prepared, code_names = Prepared.load(cfg, data), None
    if prepared.head.names is not None and "wrong_names" in args.experiments:
        codes = Hierarchy.from_paths(["code"], [[f"C{at:04d}"] for at in range(data.hierarchy.sizes[-1])])
        coded = data.train.relabel(LabelTable(codes, data.train.labels.values[:, -1:]))
        code_names = Prepared.load(cfg, replace(data, train=coded, descriptions={})).head.names

    def embedded(name: str) -> Part:
        part: ImageSet | None = getattr(data, name)
        if part is None or not (part := part.take(part.labels.labelled(-1))):
            raise HierMatchError(f"{args.data} has no {name} images with a finest label.")
        return prepared.embed(part), part.labels

    require(args.coarse >= 0, "--coarse cannot be negative.")
    parts = map(embedded, ("train", "val", args.on))
    return Study(prepared.head, code_names, next(parts), next(parts), next(parts), (args.fine, args.coarse))


def run(args: argparse.Namespace) -> None:
    warnings.filterwarnings("ignore", "The number of unique classes")  # scikit-learn, on one label per class
    study = load_study(args)
    for name in args.experiments:
        draws = [getattr(study, name)(seed) for seed in range(args.seeds)]
        print(f"{name}: {mean_and_spread(draws) or 'does not apply to these encoders'}", flush=True)


def parser() -> Parser:
    parser = Parser(description=__doc__)
    parser.add_argument("data", help="a label file or class folders with a test split, or a frozen config")
    parser.add_argument("--levels", metavar="A,B,C", help="the levels of the label file, coarse to fine")
    parser.add_argument("--fine", type=count, default=2, help="finest labels per class (default: 2)")
    parser.add_argument("--coarse", type=int, default=8, help="labels of its parent, per class (default: 8)")
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS, help="default: all")
    parser.add_argument("--on", choices=("val", "test"), default="test", help="tune on val only (default: test)")
    parser.add_argument("--seeds", type=count, default=3, help="label draws (default: 3)")
    add_config_options(parser)
    return parser


if __name__ == "__main__":
    arguments = parser().parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
