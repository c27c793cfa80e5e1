"""The class tree."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hiermatch_mm.errors import require

ClassPath = tuple[str, ...]


def placeholder(level: str) -> str:
    """The name that bridges a rank which a clade lacks."""
    return f"(no {level})"


@dataclass(frozen=True)
class Description:
    """What tells an encoder with a text side more about a class than its name does. Either may be empty."""

    common_name: str = ""
    text: str = ""


@dataclass(frozen=True)
class Hierarchy:
    """A tree of classes. Everything is ordered coarse to fine, and levels count from 0.

    Attributes:
        levels: The name of each level.
        names: Each level's class names. A class is its whole path, so names may repeat.
        parents: For each class of each level, its parent's index one level up (-1 at the top).
    """

    levels: tuple[str, ...]
    names: tuple[tuple[str, ...], ...]
    parents: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        require(len(self.levels) == len(self.names) == len(self.parents) > 0, "A hierarchy needs at least one level.")
        require(len(set(self.levels)) == len(self.levels), f"Level names must differ: {', '.join(self.levels)}.")
        above = {-1}
        for level, names, parents in zip(self.levels, self.names, self.parents, strict=True):
            require(len(names) == len(parents) > 0, f"Level '{level}' needs classes, each with one parent.")
            require(set(parents) == above, f"The parents at level '{level}' are not the classes of the level above.")
            require(len(set(zip(parents, names, strict=True))) == len(names), f"Level '{level}' repeats a class.")
            above = set(range(len(names)))

    @classmethod
    def from_paths(cls, levels: Sequence[str], paths: Iterable[Sequence[str]]) -> "Hierarchy":
        """Build the tree that holds these paths, with each level's classes sorted by name.

        A branch that ends early is carried down to the finest level under its last name.
        """
        unique = {tuple(path) for path in paths if path}
        require(all(len(path) <= len(levels) for path in unique), f"A class path has more than {len(levels)} levels.")
        inner = {path[:depth] for path in unique for depth in range(1, len(path))}
        leaves = [path + path[-1:] * (len(levels) - len(path)) for path in unique - inner]
        names, parents = [], []
        index: dict[ClassPath, int] = {(): -1}
        for depth in range(1, len(levels) + 1):
            nodes = sorted({leaf[:depth] for leaf in leaves}, key=lambda node: (node[-1], node))
            names.append(tuple(node[-1] for node in nodes))
            parents.append(tuple(index[node[:-1]] for node in nodes))
            index = {node: position for position, node in enumerate(nodes)}
        return cls(tuple(levels), tuple(names), tuple(parents))

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Hierarchy":
        return cls(tuple(content["levels"]), tuple(map(tuple, content["names"])), tuple(map(tuple, content["parents"])))

    def to_dict(self) -> dict[str, Any]:
        return {
            "levels": list(self.levels),
            "names": list(map(list, self.names)),
            "parents": list(map(list, self.parents)),
        }

    @property
    def depth(self) -> int:
        return len(self.levels)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of classes at each level."""
        return tuple(map(len, self.names))

    @cached_property
    def paths(self) -> tuple[tuple[ClassPath, ...], ...]:
        """Each class's names from the top level down, by level."""
        paths: list[tuple[ClassPath, ...]] = [tuple((name,) for name in self.names[0])]
        for names, parents in zip(self.names[1:], self.parents[1:], strict=True):
            paths.append(tuple((*paths[-1][parent], name) for name, parent in zip(names, parents, strict=True)))
        return tuple(paths)

    def lineages(self, level: int = -1) -> np.ndarray:
        """Return `[classes, level + 1]`: each class of a level, preceded by its ancestors."""
        level %= self.depth
        columns = [np.arange(self.sizes[level])]
        for below in range(level, 0, -1):
            columns.insert(0, np.asarray(self.parents[below])[columns[0]])
        return np.stack(columns, axis=1)

    def carried_levels(self) -> np.ndarray:
        """For each finest class, the number of levels that its branch was carried down by."""
        carried = np.zeros(self.sizes[0], dtype=np.int64)
        for above, names, parents in zip(self.names, self.names[1:], map(np.array, self.parents[1:]), strict=False):
            same = np.array([name == above[parent] for name, parent in zip(names, parents, strict=True)])
            carried = np.where(same & (np.bincount(parents)[parents] == 1), carried[parents] + 1, 0)
        return carried

    def given_paths(self) -> list[ClassPath]:
        """Each finest class's path, without the levels that it was carried down."""
        lengths = (self.depth - self.carried_levels()).tolist()
        return [path[:length] for path, length in zip(self.paths[-1], lengths, strict=True)]

    def placeholders(self) -> np.ndarray:
        """Return `[finest classes, levels]`: whether that ancestor only bridges a rank."""
        by_level = (
            np.array([name == placeholder(level) for name in names])
            for level, names in zip(self.levels, self.names, strict=True)
        )
        return np.stack([found[at] for found, at in zip(by_level, self.lineages().T, strict=True)], axis=1)

    def real_classes(self) -> list[np.ndarray]:
        """By level, whether each class is one of that level, and was not just carried down to it."""
        lengths, lineages = self.depth - self.carried_levels(), self.lineages()
        return [np.bincount(lineages[:, level], lengths > level) > 0 for level in range(self.depth)]

    def finest(self, depth: int) -> "Hierarchy":
        """Keep the `depth` finest levels, with the same class indices.

        Classes that only a dropped level told apart take their whole path as their name.
        """
        top = self.depth - depth
        uses = Counter(self.names[top])
        names = tuple(path[-1] if uses[path[-1]] == 1 else " > ".join(path) for path in self.paths[top])
        return Hierarchy(
            self.levels[top:], (names, *self.names[top + 1 :]), ((-1,) * len(names), *self.parents[top + 1 :])
        )

    def difference(self, other: "Hierarchy") -> str | None:
        """Describe how `other` differs from this tree, if it does."""
        if self.levels != other.levels:
            return f"the levels were {', '.join(self.levels)} and are now {', '.join(other.levels)}"
        for level, ours, theirs in zip(self.levels, self.paths, other.paths, strict=True):
            if gone := sorted(set(ours) - set(theirs)):
                return f"the {level} '{' > '.join(gone[0])}' is no longer there"
            if new := sorted(set(theirs) - set(ours)):
                return f"the {level} '{' > '.join(new[0])}' is new"
            if ours != theirs:
                return f"the classes of level '{level}' are in another order"
        return None
