"""The situations of the grid: tidy label budgets, and the ways in which real collections are untidy.

`absent_classes.csv` has 1,500 real names with their parents. The fish are from a species list of FishBase (Froese and
Pauly), and the birds from NABirds (Van Horn et al., 2015). The other names, and the birds' Latin families, are
model-labelled.
"""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.estimators.head import HeadFitter
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.structures import UNKNOWN, Hierarchy, LabelTable, Provenance
from studies.draws import ALL, corrupt, draw_labels, in_tree
from studies.sets import PhotoSet

PADDED_TO, _DOMINANT, _BESIDE_DOMINANT = 1500, 0.9, 200


@dataclass(frozen=True)
class Scored:
    """Photos with their true labels, and weights that give them the class shares of the training photos."""

    features: Tensor
    truth: LabelTable
    weights: np.ndarray


@dataclass(frozen=True)
class Case:
    fitter: HeadFitter
    train: Examples
    val: Scored
    scored: Scored


def padded(tree: Hierarchy, size: int = PADDED_TO) -> Hierarchy:
    """Add absent classes, first those whose parent the tree has."""
    parents = {path[-1]: path for path in tree.paths[-2]} if tree.depth > 1 else {}
    with open(Path(__file__).with_name("absent_classes.csv"), encoding="utf-8", newline="") as file:
        absent = sorted(csv.DictReader(file), key=lambda row: row["parent"] not in parents)
    added = [(*parents.get(row["parent"], [row["parent"]] * (tree.depth - 1)), row["name"]) for row in absent]
    return Hierarchy.from_paths(tree.levels, [*tree.paths[-1], *added[: max(size - tree.sizes[-1], 0)]])


class Situations:
    """Makes a set's cases.

    Args:
        junk: Features of photos of other things.
        fitter_for: Gives the fitter for another tree.
    """

    def __init__(self, photos: PhotoSet, junk: Sequence[Tensor], fitter_for: Callable[[Hierarchy], HeadFitter]) -> None:
        self.photos, self._junk, self._fitter_for = photos, junk, fitter_for

    def budget(self, seed: int, fine: int = 2, coarse: int = 8) -> Case:
        return self._case(draw_labels(self.photos.truth, fine, coarse, seed), seed)

    def random_tenth(self, seed: int) -> Case:
        truth = self.photos.truth
        is_labelled = np.random.default_rng(seed).permutation(len(truth)) < len(truth) / 10
        return self._case(truth.truncate(truth.depths * is_labelled), seed)

    def no_names(self, seed: int) -> Case:
        case = self.budget(seed)
        return replace(case, fitter=replace(case.fitter, names={}))

    def wrong_labels(self, seed: int, share: float) -> Case:
        return self._case(corrupt(draw_labels(self.photos.truth, 2, 8, seed), share, seed)[0], seed)

    def padded_list(self, seed: int) -> Case:
        case, (tree, fitter) = self.budget(seed), self._padded
        val, scored = (replace(part, truth=in_tree(part.truth, tree)) for part in (case.val, case.scored))
        return Case(
            replace(fitter, seed=seed), replace(case.train, labels=in_tree(case.train.labels, tree)), val, scored
        )

    def junk(self, seed: int) -> Case:
        """As many unlabelled photos again, from the other sets."""
        case, pool = self.budget(seed), torch.cat(list(self._junk))
        junk = pool[np.random.default_rng(seed).permutation(len(pool))[: len(case.train)]]
        labels, known = case.train.labels, case.train.provenance
        values = np.pad(labels.values, ((0, len(junk)), (0, 0)), constant_values=UNKNOWN)
        own, never = np.arange(len(junk)), np.zeros(len(values), dtype=bool)
        provenance = Provenance(
            np.append(known.groups, known.groups.max() + 1 + own), np.append(known.contents, own), never, never
        )
        train = Examples(torch.cat([self.photos.train, junk]), LabelTable(labels.hierarchy, values), provenance)
        return replace(case, train=train)

    def dominant_class(self, seed: int) -> Case:
        """One class has 90% of the unlabelled and of the scored photos. Each draw takes the next largest.

        No set has enough photos of one class, so its unlabelled ones are repeated, as a camera's frames nearly are.
        """
        case, classes, rng = self.budget(seed), self.photos.truth.values[:, -1], np.random.default_rng(seed)
        everywhere = np.intersect1d(case.val.truth.values[:, -1], case.scored.truth.values[:, -1])
        largest = everywhere[
            np.argsort(-np.bincount(classes, minlength=everywhere.max() + 1)[everywhere], kind="stable")
        ]
        dominant, is_unlabelled = largest[seed % len(largest)], case.train.labels.depths == 0
        others = rng.permutation(np.flatnonzero(is_unlabelled & (classes != dominant)))[:_BESIDE_DOMINANT]
        own = np.resize(
            np.flatnonzero(is_unlabelled & (classes == dominant)), round(len(others) * _DOMINANT / (1 - _DOMINANT))
        )
        rows = np.concatenate([np.flatnonzero(~is_unlabelled), others, own])
        provenance = replace(case.train.provenance.take(rows), contents=np.arange(len(rows)))

        def weighted(part: Scored) -> Scored:
            is_own = part.truth.values[:, -1] == dominant
            return replace(part, weights=np.where(is_own, _DOMINANT / is_own.sum(), (1 - _DOMINANT) / (~is_own).sum()))

        train = Examples(self.photos.train[rows], case.train.labels.take(rows), provenance)
        return Case(case.fitter, train, weighted(case.val), weighted(case.scored))

    @cached_property
    def _padded(self) -> tuple[Hierarchy, HeadFitter]:
        tree = padded(self.photos.truth.hierarchy)
        return tree, self._fitter_for(tree)

    def _case(self, labels: LabelTable, seed: int) -> Case:
        val, scored = (Scored(*part, np.ones(len(part[1]))) for part in (self.photos.val, self.photos.scored))
        return Case(replace(self.photos.fitter, seed=seed), self.photos.with_labels(labels), val, scored)


SITUATIONS: dict[str, Callable[[Situations, int], Case]] = {
    "none": lambda make, seed: make.budget(seed, 0, 0),
    "1": lambda make, seed: make.budget(seed, 1, 0),
    "2": lambda make, seed: make.budget(seed, 2, 0),
    "8": lambda make, seed: make.budget(seed, 8, 0),
    "2+8": Situations.budget,
    "all": lambda make, seed: make.budget(seed, ALL, 0),
    "tenth": Situations.random_tenth,
    "padded": Situations.padded_list,
    "junk": Situations.junk,
    "dominant": Situations.dominant_class,
    "5%-wrong": lambda make, seed: make.wrong_labels(seed, 0.05),
    "10%-wrong": lambda make, seed: make.wrong_labels(seed, 0.1),
    "no-names": Situations.no_names,
}
