"""Measure the frozen recipe against logistic regression, and its answers, suggestions and audits.

Needs scikit-learn. The first run embeds all of CIFAR-100, which takes most of the time.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from mmengine.config import Config
from mmengine.logging import MMLogger
from mmengine.registry import init_default_scope
from sklearn.linear_model import LogisticRegression

from hiermatch_mm.apis.advising import doubt_labels, rows_to_label
from hiermatch_mm.apis.cross_validation import out_of_fold, train_head
from hiermatch_mm.cli.command import Parser, add_config_options, config_options, count, run_safely
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.datasets import FashionMNISTSubset, ImageSet, LabelSplit, Splits, SplitSettings
from hiermatch_mm.engine.allocator import keep_freed_memory
from hiermatch_mm.engine.embedding import embed
from hiermatch_mm.evaluation import Guesses
from hiermatch_mm.evaluation.answers import calibrate, score_answers
from hiermatch_mm.evaluation.scores import score_batches
from hiermatch_mm.registry import DATASETS, MODELS
from hiermatch_mm.structures import Hierarchy, LabelTable

Figures = dict[str, float]
Head = Callable[[ImageSet], torch.Tensor]


class Study:
    """Each public method is one experiment, for one label draw. Validation images are never trained on."""

    def __init__(self, cfg: Config, scored_on: str) -> None:
        self.cfg, self.scored_on = cfg, scored_on

    def main(self, seed: int) -> Figures:
        """400 fine and 9,600 coarse labels, and answers at a target of 90%."""
        data = self._draw(self._cifar, (400, 9600), seed)
        head = train_head(self.cfg, data.train)
        held_out = score_batches(data.train, out_of_fold(self.cfg, data.train, self.cfg.cross_validation))[1]
        accuracy, shares = score_answers(self._score(head, data)[1], calibrate(held_out, 0.9)[0])
        answers = {"answers right": accuracy or 0, "finest answers": shares[-1], "no answer": shares[0]}
        return self._compare(data, head) | answers

    def no_coarse(self, seed: int) -> Figures:
        return self._compare(self._draw(self._cifar, (400, 0), seed))

    def imbalanced(self, seed: int) -> Figures:
        """Classes of 450 down to 5 images, with 400 fine and 2,000 coarse labels in proportion. Mean per class."""
        data = self._draw(self._cifar, (45_000, 0), seed)
        classes = data.train.labels.values[:, -1]
        sizes = np.random.default_rng(seed).permutation(np.geomspace(450, 4.5, 100).round().astype(int))
        rows = np.concatenate([np.flatnonzero(classes == at)[:size] for at, size in enumerate(sizes)])
        return self._compare(
            self._draw(replace(data, train=data.train.take(rows)), (400, 2000), seed), metric="mean_class"
        )

    def wrong_coarse(self, seed: int) -> Figures:
        """A tenth of the coarse-only labels are another superclass."""
        data = self._draw(self._cifar, (400, 9600), seed)
        rows = np.flatnonzero(data.train.labels.depths == 1)
        return self._compare(replace(data, train=_corrupt(data.train, rows, 0.1, seed)[0]))

    def unknown_classes(self, seed: int) -> Figures:
        """Seven superclasses are outside the tree, and make up a third of the unlabelled images."""
        data, rng = self._draw(self._cifar, (400, 9600), seed), np.random.default_rng(seed)
        assert data.hidden_labels is not None
        gone = rng.permutation(20)[:7]
        paths = data.hierarchy.paths[-1]
        kept = [path for path, parent in zip(paths, data.hierarchy.parents[-1], strict=True) if parent not in gone]
        tree = Hierarchy.from_paths(data.hierarchy.levels, kept)

        def within(part: ImageSet | None, outside: np.ndarray | None = None, extra: int = 0) -> ImageSet:
            assert part is not None
            outside = np.isin(part.labels.values[:, 0], gone) if outside is None else outside
            rows = np.concatenate([np.flatnonzero(~outside), rng.permutation(np.flatnonzero(outside))[:extra]])
            labels = LabelTable.from_paths(tree, (() if outside[row] else part.labels.path(row) for row in rows))
            return ImageSet(part.images, labels, part.indices[rows])

        outside = np.isin(data.hidden_labels.values[:, 0], gone)
        train = within(data.train, outside, int((data.train.labels.depths[~outside] == 0).sum()) // 2)
        return self._compare(Splits(train, within(data.val), data.test and within(data.test)))

    def fashion_mnist(self, seed: int) -> Figures:
        """1,200 images with 40 fine and 400 coarse labels, scored on 1,000 test images."""
        return self._compare(self._draw(self._fashion, (40, 400), seed, val_size=300))

    def suggest(self, seed: int, coarse: int = 0) -> Figures:
        """From 200 fine labels, add 400: at random, suggested, or suggested 200 at a time with a refit between."""
        data = self._draw(self._cifar, (200, coarse), seed)
        start = data.train, train_head(self.cfg, data.train)

        def label(train: ImageSet, rows: np.ndarray) -> tuple[ImageSet, Head]:
            assert data.hidden_labels is not None
            depths = train.labels.depths
            depths[rows] = 2
            train = train.relabel(data.hidden_labels.truncate(depths))
            return train, train_head(self.cfg, train)

        def follow_advice(train: ImageSet, head: Head, count: int) -> tuple[ImageSet, Head]:
            return label(train, rows_to_label(partial(_whole, head), train, count))

        ends = {
            "before": start,
            "random": label(
                data.train, np.random.default_rng(seed).permutation(data.train.labels.unlabelled(-1))[:400]
            ),
            "suggested": follow_advice(*start, 400),
            "in two rounds": follow_advice(*follow_advice(*start, 200), 200),
        }
        top1 = {name: self._score(head, data)[0]["top1"] for name, (_, head) in ends.items()}
        return top1 | {"gain": top1["suggested"] - top1["random"]}

    def suggest_with_coarse(self, seed: int) -> Figures:
        """The same, with 9,800 coarse labels from the start."""
        return self.suggest(seed, coarse=9800)

    def audit(self, seed: int, budget: tuple[int, int] = (2000, 8000)) -> Figures:
        """Of 2,000 fine and 8,000 coarse labels, 5% are another class of their level."""
        train = self._draw(self._cifar, budget, seed).train
        train = train.take(train.labels.labelled(0))
        train, wrong = _corrupt(train, np.arange(len(train)), 0.05, seed)
        top = np.argsort(-doubt_labels(train).score)[: len(wrong)]
        return {"really wrong in the top 5%": 100 * float(np.isin(top, wrong).mean())}

    def audit_few(self, seed: int) -> Figures:
        """The same with 400 fine labels alone."""
        return self.audit(seed, (400, 0))

    @cached_property
    def _cifar(self) -> Splits:
        return self._embedded(DATASETS.build(self.cfg.dataset).load())

    @cached_property
    def _fashion(self) -> Splits:
        data = FashionMNISTSubset(self.cfg.dataset.image_size).load()
        return self._embedded(
            Splits(data.train.take(np.arange(1500)), test=data.test and data.test.take(np.arange(1000)))
        )

    def _embedded(self, data: Splits) -> Splits:
        facts = {"hierarchy": data.hierarchy, "image_shape": data.train.images.shape}
        model = MODELS.build(self.cfg.model, default_args=facts | {"data_preprocessor": self.cfg.data_preprocessor})
        model.init_weights()
        model.to("cuda" if torch.cuda.is_available() else "cpu")
        return Splits(
            embed(model, data.train), test=embed(model, data.test) if data.test and self.scored_on == "test" else None
        )

    def _draw(self, data: Splits, budget: tuple[int, int], seed: int, val_size: int = 5000) -> Splits:
        self.cfg.randomness.seed = seed
        return LabelSplit.choose(data, SplitSettings(budget, val_size), seed).apply(data)

    def _score(self, head: Head, data: Splits) -> tuple[Figures, Guesses]:
        part = getattr(data, self.scored_on)
        return score_batches(part, _whole(head, part))

    def _compare(self, data: Splits, head: Head | None = None, metric: str = "top1") -> Figures:
        """Logistic regression gets its regularisation and class weights chosen on the validation images."""
        assert data.val is not None
        val, rivals = (
            data.val,
            [_logistic(data.train, C, weight) for C in (1, 10, 100) for weight in (None, "balanced")],
        )
        rival = max(rivals, key=lambda rival: score_batches(val, _whole(rival, val))[0][metric])
        heads = {"ours": head or train_head(self.cfg, data.train), "logistic regression": rival}
        return {name: self._score(found, data)[0][metric] for name, found in heads.items()}


def _whole(head: Head, part: ImageSet) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
    yield np.arange(len(part)), head(part)


def _logistic(train: ImageSet, inverse_penalty: float, class_weight: str | None) -> Head:
    centre, fine = train.images.load(train.indices).mean(dim=0), train.take(train.labels.labelled(-1))

    def inputs(part: ImageSet) -> np.ndarray:
        return torch.nn.functional.normalize(part.images.load(part.indices) - centre).numpy()

    model = LogisticRegression(C=inverse_penalty, class_weight=class_weight, max_iter=300)
    model.fit(inputs(fine), fine.labels.values[:, -1])
    return lambda part: torch.from_numpy(model.predict_log_proba(inputs(part)))


def _corrupt(part: ImageSet, rows: np.ndarray, share: float, seed: int) -> tuple[ImageSet, np.ndarray]:
    """Give a share of these rows another class of their label's level. Returns the set, and those rows."""
    rng, values = np.random.default_rng(seed), part.labels.values.copy()
    wrong = rng.permutation(rows)[: round(share * len(rows))]
    for row, level in zip(wrong, part.labels.depths[wrong] - 1, strict=True):
        size = part.hierarchy.sizes[level]
        values[row, :level], values[row, level] = -1, (values[row, level] + rng.integers(1, size)) % size
    return part.relabel(LabelTable(part.hierarchy, values)), wrong


EXPERIMENTS = [name for name in vars(Study) if not name.startswith("_")]


def run(args: argparse.Namespace) -> None:
    init_default_scope("hiermatch_mm")
    MMLogger.get_instance("study", log_level="WARNING")
    keep_freed_memory()
    options = config_options(args.cfg_options) | {"model.amp": args.amp}
    study = Study(load_config(CONFIGS / "hiermatch_plus" / "frozen_dinov2_cifar100.py", options), args.on)
    for name in args.experiments:
        draws = [getattr(study, name)(seed) for seed in range(args.seeds)]
        columns = {key: [draw[key] for draw in draws] for key in draws[0]}
        shown = (
            f"{key} {np.mean(values):.1f} ± {np.std(values, ddof=len(values) > 1):.1f}"
            for key, values in columns.items()
        )
        print(f"{name}: {', '.join(shown)}", flush=True)


if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS, help="default: all")
    parser.add_argument("--on", choices=("val", "test"), default="test", help="tune on val only (default: test)")
    parser.add_argument("--seeds", type=count, default=3, help="label draws (default: 3)")
    parser.add_argument("--amp", action="store_true", help="embed in bfloat16")
    add_config_options(parser)
    arguments = parser.parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
