"""The labels of one run of the page, and the decisions that change them."""

import hashlib
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hiermatch_mm.labels import Catalogue
from hiermatch_mm.labels.decisions import (
    CONFIRMED,
    CORRECTED,
    GRID,
    HARD,
    HEADINGS,
    LABELLED,
    PICKS,
    RANDOM,
    SKIPPED,
    UNUSABLE,
    read_decision,
)
from hiermatch_mm.labels.records import PARTS
from hiermatch_mm.web.ledger import Ledger, Row
from hiermatch_mm.web.tree import ROOT, ClassTree, Shape

NONE = -1
_ANY_BRANCH = "*"
_HELD_ELSEWHERE = 8  # photos that other tabs may be showing


class Mark(NamedTuple):
    """What has been decided about a photo.

    Attributes:
        label: `ROOT` leaves it the label that it came with.
        ruled_out: The class of the grid in which it was unticked.
        passed_in: The branch in whose queue it was skipped or given a coarse label, and is not shown again.
    """

    label: int = ROOT
    kind: str = SKIPPED
    picked: str = ""
    ruled_out: int = NONE
    passed_in: int = NONE


@dataclass(frozen=True)
class Snapshot:
    """The labels at one moment, for work on another thread. Arrays are as in `Session`."""

    version: int
    shape: Shape
    labels: np.ndarray
    usable: np.ndarray
    picks: np.ndarray
    ruled_out: np.ndarray


class Session:
    """Arrays have an entry for each photo, whose position is its id. Hold `lock` to use any of it.

    Attributes:
        labels: Nodes of the tree.
        picks: Indices into `PICKS`.
        stamps: The version at which each was last changed.
        order: A random order of the photos, which is the same in every run. A start of it is a fair sample.
    """

    def __init__(self, catalogue: Catalogue, tree: ClassTree, ledger: Ledger) -> None:
        self.catalogue, self.tree, self.ledger = catalogue, tree, ledger
        self.images, self.lock, self.version = catalogue.images, threading.RLock(), 0
        self.is_training = catalogue.parts == PARTS.index("train")
        _, first, codes = np.unique(catalogue.labels.codes(), return_index=True, return_inverse=True)
        given = catalogue.labels.as_given()
        self._given = np.array([tree.find(given.path(row)) for row in first.tolist()])[codes]
        for node, count in enumerate(np.bincount(self._given).tolist()):
            tree.count(node, count)
        size = len(self.images)
        self.labels, self._given_picks = self._given.copy(), catalogue.picks()
        self.picks, self.stamps = self._given_picks.copy(), np.zeros(size, dtype=np.int64)
        self.usable, self.reviewed = np.ones(size, dtype=bool), np.zeros(size, dtype=bool)
        self.ruled_out, self.passed_in = np.full(size, NONE), np.full(size, NONE)
        self.order = np.argsort(np.array([_scrambled(image) for image in self.images], np.uint64), kind="stable")
        self.marks: dict[int, Mark] = {}
        self._actions: dict[int, dict[int, tuple[Mark | None, Mark]]] = {}
        self._unreadable: set[int] = set()
        for row, image in enumerate(self.images if ledger.rows else ()):
            if image in ledger.rows:
                self._set(row, self._from_cells(row, ledger.rows[image]))

    def snapshot(self) -> Snapshot:
        with self.lock:
            arrays = (self.labels, self.usable, self.picks, self.ruled_out)
            return Snapshot(self.version, self.tree.shape(), *(array.copy() for array in arrays))

    def incomplete(self, branch: int = ROOT) -> np.ndarray:
        """Whether each is a training photo that could get a finer label. A chosen branch may be divided."""
        is_open = ~self.tree.shape().complete
        is_open[branch] |= self.tree.may_deepen or len(self.tree.paths[branch]) < len(self.tree.levels)
        return self.usable & self.is_training & is_open[self.labels]

    def waiting(self, branch: int) -> np.ndarray:
        """Whether each is still to be asked about. What one person passed on may suit another."""
        return self.incomplete(branch) & (self.passed_in != branch)

    def leave_out(self, rows: Iterable[int]) -> None:
        """These photos cannot be read."""
        with self.lock:
            self._unreadable.update(rows)
            self.usable[list(self._unreadable)] = False

    @property
    def unreadable(self) -> int:
        return len(self._unreadable)

    def label(self, row: int, node: int, picked: str, branch: int) -> int:
        """Give one photo the class that was chosen for it. Returns the action's number, as all decisions do."""
        now, is_review = int(self.labels[row]), not picked
        if not is_review and node != now and self.tree.refines(now, node):  # being less sure contradicts nothing
            return self.skip(row, branch)
        kind = CORRECTED if self._corrects(row, node) else CONFIRMED if is_review else LABELLED
        picked = PICKS[self.picks[row]] if is_review else picked
        changes = {row: Mark(node, kind, picked, NONE, NONE if is_review else branch)}
        return self._commit(changes | (self._sample_up_to(row) if picked == RANDOM and not is_review else {}))

    def confirm(self, ticked: Iterable[int], unticked: Iterable[int], node: int) -> int:
        """Give many photos a class, unless they have a finer one. The unticked ones are not offered for it again."""
        changes = {row: self.marks.get(row, Mark())._replace(ruled_out=node) for row in unticked}
        for row in ticked:
            if not self.tree.refines(int(self.labels[row]), node):
                changes[row] = Mark(node, CORRECTED if self._corrects(row, node) else LABELLED, GRID)
        return self._commit(changes)

    def skip(self, row: int, branch: int) -> int:
        return self._commit({row: self.marks.get(row, Mark())._replace(passed_in=branch)})

    def discard(self, row: int) -> int:
        return self._commit({row: Mark(kind=UNUSABLE)})

    def ask_again(self, branch: int) -> int:
        """Put back into a branch's queue all that was passed on there."""
        rows = np.flatnonzero(self.incomplete(branch) & (self.passed_in == branch)).tolist()
        return self._commit({row: self.marks[row]._replace(passed_in=NONE) for row in rows})

    def undo(self, action: int) -> int:
        """Take an action back, except for photos that have been decided again since. Returns how many those are."""
        if action not in self._actions:  # a copy of the tab has undone it
            return 0
        steps = self._actions[action]
        restored = {row: before for row, (before, after) in steps.items() if self.marks.get(row) == after}
        self._save(restored)
        del self._actions[action]
        return len(steps) - len(restored)

    def _corrects(self, row: int, node: int) -> bool:
        """Whether this label must replace an older one. What follows a correction still must."""
        return self.marks.get(row, Mark()).kind == CORRECTED or not self.tree.refines(node, int(self.labels[row]))

    def _sample_up_to(self, row: int) -> dict[int, Mark]:
        """The photos before a random one in the order belong to the sample too, however they got their labels.

        Without them, the sample would be of what the grid and the queue had left over.
        """
        earlier = self.order[: int(np.argmax(self.order == row))]
        if self.waiting(ROOT)[earlier].sum() > _HELD_ELSEWHERE:  # the walk has kept to one branch
            return {}
        is_picked = np.isin(self.picks[earlier], (PICKS.index(HARD), PICKS.index(GRID)))
        rows = earlier[is_picked & self.tree.shape().complete[self.labels[earlier]]].tolist()
        return {row: self.marks[row]._replace(picked=RANDOM) for row in rows if row in self.marks}

    def _commit(self, changes: Mapping[int, Mark]) -> int:
        steps = {row: (self.marks.get(row), mark) for row, mark in changes.items()}
        self._save(changes)
        self._actions[self.version] = steps
        return self.version

    def _save(self, changes: Mapping[int, Mark | None]) -> None:
        rows = {self.images[row]: mark and self._to_cells(mark) for row, mark in changes.items()}
        self.ledger.save(rows, self.tree.levels)
        self.version += 1
        for row, mark in changes.items():
            self._set(row, mark)

    def _set(self, row: int, mark: Mark | None) -> None:
        self.marks.pop(row, None)
        self.marks |= {row: mark} if mark else {}
        mark = mark or Mark()
        self.tree.count(int(self.labels[row]), -1)
        self.labels[row] = ROOT if mark.kind == UNUSABLE else mark.label or self._given[row]
        self.tree.count(int(self.labels[row]), 1)
        self.picks[row] = PICKS.index(mark.picked) if mark.label else self._given_picks[row]
        self.usable[row] = mark.kind != UNUSABLE and row not in self._unreadable
        self.reviewed[row] = mark.kind in (CONFIRMED, CORRECTED)
        self.ruled_out[row], self.passed_in[row], self.stamps[row] = mark.ruled_out, mark.passed_in, self.version

    def _to_cells(self, mark: Mark) -> Row:
        path, levels = self.tree.paths[mark.label], self.tree.levels
        ruled_out, passed_in = (
            "" if node == NONE else " > ".join(self.tree.paths[node]) or _ANY_BRANCH
            for node in (mark.ruled_out, mark.passed_in)
        )
        names = dict.fromkeys(levels, "") | dict(zip(levels, path, strict=False))
        return names | dict(zip(HEADINGS, (mark.kind, mark.picked, ruled_out, passed_in), strict=True))

    def _from_cells(self, row: int, cells: Row) -> Mark:
        kind, picked, *paths = (cells.get(heading, "") for heading in HEADINGS)
        ruled_out, passed_in = (self.tree.find(path.split(" > ")) if path.strip() else NONE for path in paths)
        has_label = any(cells.get(level, "").strip() for level in self.tree.levels)
        return Mark(int(self._given[row]) * has_label, *read_decision(kind, picked), ruled_out or NONE, passed_in)


def _scrambled(image: str) -> int:
    """From the end of the path only, which stays when the photos are moved."""
    end = "/".join(image.replace("\\", "/").split("/")[-2:])
    return int.from_bytes(hashlib.blake2b(end.encode(errors="replace"), digest_size=8).digest(), "little")
