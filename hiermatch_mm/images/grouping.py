"""Which photos belong together, and so must be held out together."""

from dataclasses import dataclass

import numpy as np

from hiermatch_mm.images import links
from hiermatch_mm.labels.catalogue import Catalogue
from hiermatch_mm.labels.decisions import suggested_and_easy
from hiermatch_mm.labels.records import PARTS
from hiermatch_mm.structures import UNKNOWN, Provenance

_LARGEST, _LARGEST_SCENE = 200, 20  # photos in a group that is found
_LARGEST_COARSE_SCENE = 6  # under a coarse label, photos of one colour may be a whole finer class


@dataclass(frozen=True)
class Grouping:
    """A catalogue's groups. `counts` has the number of photos that each kind of evidence joined to others."""

    provenance: Provenance
    counts: dict[str, int]

    def members(self) -> list[np.ndarray]:
        """The rows of each group that has several."""
        groups = self.provenance.groups
        rows = np.flatnonzero(np.bincount(groups)[groups] > 1)
        rows = rows[np.argsort(groups[rows], kind="stable")]
        return np.split(rows, np.flatnonzero(np.diff(groups[rows])) + 1) if len(rows) else []

    def describe(self) -> str | None:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.counts.items() if count)
        sizes = np.bincount(self.provenance.groups)
        sizes = sizes[sizes > 1]
        if not len(sizes):
            return None
        return f"{sizes.sum():,} photos are in {len(sizes):,} groups, each of which is held out as a whole: {kinds}."


def group_photos(catalogue: Catalogue, signatures: np.ndarray | None) -> Grouping:
    """Join copies and the labels' own groups. Among photos with no such group, look for others by the `SIGNATURE`s.

    What crosses from one split to another is added to the catalogue's problems.
    """
    joiner, counts = _Joiner(catalogue), {}
    contents = np.arange(len(catalogue.images)) if signatures is None else signatures["content"].copy()
    named, ungrouped = np.flatnonzero(catalogue.groups >= 0), catalogue.groups < 0
    copies, given = _equal(contents), named[_equal(catalogue.groups[named])]
    _report_copies(catalogue, copies)
    _report_crossing(catalogue, given, "share a group with")
    fine = np.intersect1d(named, catalogue.labels.labelled(-1))
    classes = np.unique(catalogue.labels.values[fine, -1] * len(ungrouped) + catalogue.groups[fine]) // len(ungrouped)
    if len(fine) > len(classes) == len(np.unique(classes)):
        catalogue.problems.notices.append(
            "Each class lies within one group, so none can be held out and scored. If the group column is a level "
            "of the class tree, name it in --levels."
        )
    counts["by the group column"], counts["identical files"] = joiner.given, joiner.join(copies)
    if signatures is not None and len(signatures) > 1:
        distinct = np.setdiff1d(np.arange(len(contents)), copies[:, 0])
        alike = distinct[
            links.near_copies(signatures["thumbnail"][distinct] if len(copies) else signatures["thumbnail"])
        ]
        timed = links.bursts(signatures["camera"], signatures["time"])
        _report_crossing(catalogue, alike, "are near-copies of")
        _report_crossing(catalogue, timed[ungrouped[timed].any(axis=1)], "were taken within seconds of")
        for kind, pairs in (("near-copies", alike), ("in bursts", timed)):
            counts[kind] = joiner.join(pairs[ungrouped[pairs].any(axis=1)], is_guess=True)
        # A palette says little unless the labels agree too, so only labelled photos are compared.
        labelled = distinct[ungrouped[distinct] & (catalogue.labels.depths[distinct] > 0)]
        parts = [rows for part in range(len(PARTS)) if len(rows := labelled[catalogue.parts[labelled] == part]) > 1]
        counts["of one scene, by their colours"] = sum(
            joiner.join(rows[links.same_scenes(signatures["thumbnail"][rows])], is_guess=True, is_weak=True)
            for rows in parts
        )
    return Grouping(Provenance(joiner.groups(), contents, *suggested_and_easy(catalogue.picks())), counts)


def _equal(values: np.ndarray) -> np.ndarray:
    """Pair each row with the first one that has its value."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    later = np.flatnonzero(first[codes] != np.arange(len(values)))
    return np.stack([later, first[codes[later]]], axis=1)


def _report_copies(catalogue: Catalogue, pairs: np.ndarray) -> None:
    def named(row: int) -> str:
        return catalogue.images[row] + (f" ({place})" if (place := catalogue.place(row)) else "")

    parts, problems = catalogue.parts, catalogue.problems
    problems.errors += [
        f"{named(row)} in {PARTS[parts[row]]} is the same file as {named(first)} in {PARTS[parts[first]]}, "
        "which would inflate the score. Remove one of them, or for a benchmark whose splits must stay, set "
        "dataset.find_groups=False."
        for row, first in pairs[parts[pairs[:, 0]] != parts[pairs[:, 1]]].tolist()
    ]
    one, other = catalogue.labels.values[pairs.T]
    if len(pairs) and len(pairs) == len(parts) - 1:
        problems.notices.append(f"All {len(parts):,} images are identical, so no model can tell their classes apart.")
    elif len(clashes := pairs[((one != other) & (one != UNKNOWN) & (other != UNKNOWN)).any(axis=1)]):
        problems.notices.append(
            f"{len(clashes):,} files are identical to another that has a different label, "
            f"such as {named(clashes[0, 0])} and {named(clashes[0, 1])}."
        )


def _report_crossing(catalogue: Catalogue, pairs: np.ndarray, relation: str) -> None:
    parts = catalogue.parts[pairs]
    pairs = np.take_along_axis(pairs, parts.argsort(axis=1), axis=1)[parts[:, 0] != parts[:, 1]]
    if len(pairs):
        first, second = (f"{catalogue.images[row]} in {PARTS[catalogue.parts[row]]}" for row in pairs[0])
        catalogue.problems.notices.append(
            f"{len(np.unique(pairs[:, 1])):,} val or test photos {relation} a photo in another split, which flatters "
            f"their score. One pair is {second} and {first}."
        )


class _Joiner:
    """Disjoint sets of photos. The root of each has its deepest label, and `deepest` counts the photos that do.

    They start as the labels' own groups within each split, and `given` photos are in one of those with others.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        labels = catalogue.labels
        self.values, self.depths, self.parts = labels.values, labels.depths.tolist(), catalogue.parts.tolist()
        keys = np.where(
            catalogue.groups < 0, -1 - np.arange(len(labels)), catalogue.groups * len(PARTS) + catalogue.parts
        )
        order = np.argsort(-labels.depths, kind="stable")
        _, first, sets = np.unique(keys[order], return_index=True, return_inverse=True)
        roots = np.empty_like(order)
        roots[order] = order[first[sets]]
        sizes = np.bincount(roots, minlength=len(roots))
        self.parents, self.sizes, self.given = roots.tolist(), sizes.tolist(), int(sizes[sizes > 1].sum())
        self.is_fine = (labels.depths * (labels.as_given().counts[-1] > 0) == labels.hierarchy.depth).tolist()
        self.deepest = np.bincount(roots[labels.depths == labels.depths[roots]], minlength=len(roots)).tolist()
        kinds = labels.codes() * len(PARTS) + catalogue.parts
        _, codes, counts = np.unique(kinds, return_inverse=True, return_counts=True)
        self.class_sizes = counts[codes].tolist()

    def groups(self) -> np.ndarray:
        return np.unique(np.fromiter(map(self._root, range(len(self.parents))), np.int64), return_inverse=True)[1]

    def join(self, pairs: np.ndarray, is_guess: bool = False, is_weak: bool = False) -> int:
        """Return how many photos this joined to others. A guess joins only groups whose labels agree.

        A weak one also puts no more than half of a class in one group.
        """
        joined = set()
        for pair in pairs.tolist():
            deeper, other = sorted(map(self._root, pair), key=lambda root: -self.depths[root])
            if deeper == other or self.parts[deeper] != self.parts[other]:
                continue
            size, level = self.sizes[deeper] + self.sizes[other], self.depths[other] - 1
            deepest = self.deepest[deeper] + self.deepest[other] * (self.depths[deeper] == self.depths[other])
            disagree = level >= 0 and self.values[deeper, level] != self.values[other, level]
            if is_guess and (disagree or size > _LARGEST):
                continue
            largest = _LARGEST_SCENE if self.is_fine[deeper] else _LARGEST_COARSE_SCENE
            if is_weak and (size > largest or 2 * deepest > self.class_sizes[deeper] + 1):
                continue
            self.parents[other], self.sizes[deeper], self.deepest[deeper] = deeper, size, deepest
            joined.update(pair)
        return len(joined)

    def _root(self, row: int) -> int:
        while (parent := self.parents[row]) != row:
            self.parents[row], row = self.parents[parent], parent
        return row
