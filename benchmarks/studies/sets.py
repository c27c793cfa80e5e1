"""A fully labelled photo set as stored features, from which the studies hide labels."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from hiermatch_mm.cli.command import add_config_options, config_options, count
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.encoders.loaded import LoadedEncoders
from hiermatch_mm.errors import require
from hiermatch_mm.estimators.head import HeadFitter
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.images.inspection import readable
from hiermatch_mm.labels import Catalogue, read_catalogue
from hiermatch_mm.structures import LabelTable


@dataclass(frozen=True)
class PhotoSet:
    """`train`, `val` and `scored` are features with their true labels. `catalogue` is of the training photos."""

    name: str
    fitter: HeadFitter
    catalogue: Catalogue
    train: Tensor
    val: tuple[Tensor, LabelTable]
    scored: tuple[Tensor, LabelTable]

    @property
    def truth(self) -> LabelTable:
        return self.catalogue.labels

    def with_labels(self, labels: LabelTable, use_group_column: bool = True) -> Examples:
        """Return the training photos in the groups that `fit` would find, given these labels."""
        groups = self.catalogue.groups if use_group_column else np.full(len(labels), -1)
        grouping = readable(replace(self.catalogue, labels=labels, groups=groups), False)[1]
        return Examples(self.train, labels, grouping.provenance)


def add_set_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", nargs="+", help="label files with every finest label, and val and test splits")
    parser.add_argument("--recipe", default=CONFIGS / "recipes/frozen.py", help="a frozen config")
    parser.add_argument("--on", choices=("val", "test"), default="test", help="tune on val only (default: test)")
    parser.add_argument("--seeds", type=count, default=3, help="draws of labels and folds (default: 3)")
    add_config_options(parser)


def load_sets(args: argparse.Namespace) -> tuple[LoadedEncoders, Sequence[PhotoSet]]:
    """The first run embeds every photo, and later ones read the feature store."""
    options = {"dataset.labels": args.labels} | config_options(args.cfg_options)
    loaded = LoadedEncoders(load_config(args.recipe, options))
    return loaded, [_load(file, args.on, loaded) for file in args.labels]


def _load(file: str, on: str, loaded: LoadedEncoders) -> PhotoSet:
    catalogue = read_catalogue([file])
    catalogue = catalogue.take(catalogue.labels.labelled(-1))
    train, *others = (catalogue.take(catalogue.rows(part)) for part in ("train", "val", on))
    require(all(part.images for part in others), f"{file} needs val and {on} photos with a finest label.")
    val, scored = ((loaded.embedder.embed(part.images), part.labels) for part in others)
    fitter = loaded.fitter_for(catalogue.labels.hierarchy, catalogue.descriptions)
    return PhotoSet(Path(file).resolve().parent.name, fitter, train, loaded.embedder.embed(train.images), val, scored)
