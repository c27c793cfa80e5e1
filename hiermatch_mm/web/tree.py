"""A class tree that grows while it is in use."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hiermatch_mm.active.selection import to_complete
from hiermatch_mm.errors import require
from hiermatch_mm.labels.names.cleaning import Cleaner
from hiermatch_mm.labels.names.spelling import MAX_NAME_LENGTH, Speller, fold, tidy
from hiermatch_mm.labels.records import MAX_LEVELS
from hiermatch_mm.labels.tables.cells import FORMULA_ERROR
from hiermatch_mm.structures import Description, Hierarchy, LabelTable
from hiermatch_mm.structures.hierarchy import ClassPath, placeholder

ROOT = 0


@dataclass(frozen=True, eq=False)
class Shape:
    """The tree at one moment. Arrays have a row for each node.

    Attributes:
        lineages: `[nodes, levels + 1]`: the root, the ancestors and the node itself, and then -1.
        live: Whether it is a class now. One that was added goes with its last label.
        complete: Whether a label of it leaves an expert nothing to add.
        labels: As a row of a label table. None if there is no class.
        leaves: `[finest classes]`: the node of each one in that table's hierarchy.
    """

    lineages: np.ndarray
    live: np.ndarray
    complete: np.ndarray
    labels: LabelTable | None
    leaves: np.ndarray
    descriptions: dict[int, Description]

    def under(self, node: int) -> np.ndarray:
        """Whether each node is this one, or below it."""
        return (self.lineages == node).any(axis=1)


class ClassTree:
    """Numbers each class of every level once and for all. `ROOT` stands for no label.

    Args:
        may_deepen: Its levels have no names, so a new class may add one.
    """

    def __init__(
        self, hierarchy: Hierarchy, descriptions: Mapping[int, Description], speller: Speller, may_deepen: bool
    ) -> None:
        self.levels, self.may_deepen, self._speller = list(hierarchy.levels), may_deepen, speller
        self.paths: list[ClassPath] = [()]
        self.lineages: list[tuple[int, ...]] = [(ROOT,)]
        self.uses: Counter[int] = Counter()
        self._children: dict[tuple[int, str], int] = {}
        self._shape: tuple[object, Shape] | None = None
        self._listed = 0
        leaves = [self._add(path) for path in hierarchy.given_paths() if path != (placeholder(self.levels[0]),)]
        self.descriptions = {leaves[at]: words for at, words in descriptions.items()}
        self._listed = len(self.paths)

    def find(self, path: Sequence[str]) -> int:
        """Return the node of a path, or of as much of it as the tree has."""
        node = ROOT
        for name in path:
            if (node, fold(name)) not in self._children:
                break
            node = self._children[node, fold(name)]
        return node

    def add(self, typed: Sequence[str]) -> int:
        """Return the node of a path that a user typed. A name that is there already keeps its spelling."""
        names = [tidy(name) for name in typed]
        while names and not names[-1]:
            names.pop()
        require(names and all(names), "Fill in the names from the top, with no gap.")
        most = MAX_LEVELS if self.may_deepen else len(self.levels)
        require(len(names) <= most, f"A class can have at most {most} levels.")
        for name in names:
            require(len(name) <= MAX_NAME_LENGTH, f"A name can have at most {MAX_NAME_LENGTH} characters.")
            require(not self._speller.lacks_name(name), f"'{name}' means unknown. Leave that level empty.")
            require(not FORMULA_ERROR.fullmatch(name), f"'{name}' would be read as a spreadsheet's error.")
        if len(self.paths[self.find(names)]) < len(names):
            self._require_read_as_typed(names)
        self.levels += [f"level{level + 1}" for level in range(len(self.levels), len(names))]
        return self._add(names)

    def count(self, node: int, change: int) -> None:
        """Note that labels of a node have come or gone."""
        for above in self.lineages[node]:
            self.uses[above] += change

    def refines(self, node: int, other: int) -> bool:
        return other in self.lineages[node]

    def is_placeholder(self, node: int) -> bool:
        path = self.paths[node]
        return bool(path) and path[-1] == placeholder(self.levels[len(path) - 1])

    def shape(self) -> Shape:
        added = [self.uses[node] > 0 for node in range(self._listed, len(self.paths))]
        if self._shape is None or self._shape[0] != added:
            self._shape = added, self._make_shape(np.array([True] * self._listed + added))
        return self._shape[1]

    def _require_read_as_typed(self, names: list[str]) -> None:
        """`fit` reads the table by the rules for biological names."""
        levels = [*self.levels, *[""] * (len(names) - len(self.levels))]
        kin = (node for node in np.flatnonzero(self.shape().live)[1:] if self.paths[node][0] == names[0] or node < 1000)
        typed = Counter({tuple(names): 0} | {self.paths[node]: 1 for node in kin})
        read = Cleaner(levels, typed, None, self._speller, {}, {}).clean()[tuple(names)]
        now = " > ".join(filter(None, read))
        require(
            fold(now) == fold(" > ".join(names)), f"'{names[-1]}' would be read as '{now or 'unknown'}'. Choose that."
        )

    def _add(self, path: Sequence[str]) -> int:
        node = ROOT
        for name in path:
            child = self._children.setdefault((node, fold(name)), len(self.paths))
            if child == len(self.paths):
                self.paths.append(())
                self.lineages.append((*self.lineages[node], child))
            if child >= self._listed and not self.uses[child]:  # a class that was undone may be spelt anew
                self.paths[child] = (*self.paths[node], name)
            node = child
        return node

    def _make_shape(self, live: np.ndarray) -> Shape:
        lineages = np.array([(*line, *[-1] * (len(self.levels) + 1 - len(line))) for line in self.lineages])
        paths = [path if is_live else () for path, is_live in zip(self.paths, live, strict=True)]
        if not any(paths):
            return Shape(lineages, live, np.zeros(len(paths), dtype=bool), None, np.zeros(0, dtype=np.int64), {})
        hierarchy = Hierarchy.from_paths(self.levels[: max(map(len, paths)) if self.may_deepen else None], paths)
        labels, leaves = LabelTable.from_paths(hierarchy, paths), list(map(self.find, hierarchy.given_paths()))
        described = {at: self.descriptions[node] for at, node in enumerate(leaves) if node in self.descriptions}
        return Shape(lineages, live, to_complete(labels).values[:, -1] >= 0, labels, np.array(leaves), described)
