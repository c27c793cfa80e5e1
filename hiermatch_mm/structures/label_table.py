"""What is known about each image at each level."""

from collections.abc import Iterable, Sequence

import numpy as np

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.structures.hierarchy import Hierarchy

UNKNOWN = -1


class LabelTable:
    """Read-only class indices `[images, levels]`, with -1 where a label is unknown.

    Ancestors that `values` leaves unknown are filled in; those it gives must agree with the tree.
    """

    def __init__(self, hierarchy: Hierarchy, values: np.ndarray) -> None:
        values = np.array(values, dtype=np.int64)
        require(
            values.ndim == 2 and values.shape[1] == hierarchy.depth,
            f"Labels must have the shape [images, {hierarchy.depth}], not {list(values.shape)}.",
        )
        outside = np.argwhere((values < UNKNOWN) | (values >= hierarchy.sizes))
        if len(outside):
            row, level = outside[0]
            raise HierMatchError(f"Image {row}: level '{hierarchy.levels[level]}' has no class {values[row, level]}.")
        for level in range(hierarchy.depth - 1, 0, -1):
            rows = np.flatnonzero(values[:, level] != UNKNOWN)
            implied = np.asarray(hierarchy.parents[level])[values[rows, level]]
            given = values[rows, level - 1]
            for row in rows[(given != UNKNOWN) & (given != implied)][:1]:
                child, parent = (hierarchy.names[at][values[row, at]] for at in (level, level - 1))
                raise HierMatchError(f"Image {row}: '{child}' does not belong to '{parent}'.")
            values[rows, level - 1] = implied
        values.setflags(write=False)
        self.hierarchy = hierarchy
        self.values = values

    @classmethod
    def from_finest(cls, hierarchy: Hierarchy, classes: np.ndarray) -> "LabelTable":
        """Build a table from finest-level class indices, -1 for unlabelled images."""
        values = np.full((len(classes), hierarchy.depth), UNKNOWN)
        values[:, -1] = classes
        return cls(hierarchy, values)

    @classmethod
    def from_paths(cls, hierarchy: Hierarchy, paths: Iterable[Sequence[str]]) -> "LabelTable":
        """Build a table from one class path per image, of any depth. An empty path is unlabelled.

        A path that ends at a branch which was carried down is known to the finest level.
        """
        index = {path: position for level in hierarchy.paths for position, path in enumerate(level)}
        children = [np.bincount(parents) for parents in hierarchy.parents[1:]]

        def row_of(path: tuple[str, ...]) -> list[int]:
            row = [UNKNOWN] * hierarchy.depth
            if path:
                require(path in index, f"The hierarchy has no class '{' > '.join(path)}'.")
                while (*path, path[-1]) in index and children[len(path) - 1][index[path]] == 1:
                    path = (*path, path[-1])
                row[len(path) - 1] = index[path]
            return row

        distinct: dict[tuple[str, ...], int] = {}
        codes = np.fromiter((distinct.setdefault(tuple(path), len(distinct)) for path in paths), dtype=np.int64)
        return cls(hierarchy, np.reshape([row_of(path) for path in distinct], (-1, hierarchy.depth))[codes])

    def __len__(self) -> int:
        return len(self.values)

    @property
    def depths(self) -> np.ndarray:
        """The number of levels at which each image is labelled."""
        return (self.values != UNKNOWN).sum(axis=1)

    @property
    def counts(self) -> list[int]:
        """The number of images labelled at each level."""
        return (self.values != UNKNOWN).sum(axis=0).tolist()

    def codes(self) -> np.ndarray:
        """A number for each image, which is the same where the labels are."""
        depths = self.depths
        return self.values[np.arange(len(self)), depths - 1] * (self.hierarchy.depth + 1) + depths

    def path(self, row: int) -> tuple[str, ...]:
        """An image's class names, as far down as they are known."""
        return tuple(
            names[at] for names, at in zip(self.hierarchy.names, self.values[row], strict=True) if at != UNKNOWN
        )

    def per_class(self) -> list[np.ndarray]:
        """The number of images labelled with each class, by level."""
        return [
            np.bincount(self.values[self.labelled(at), at], minlength=size)
            for at, size in enumerate(self.hierarchy.sizes)
        ]

    def class_shares(self) -> list[np.ndarray]:
        """Estimate each class's share of the images: its parent's, times its share among its siblings.

        So many coarse labels correct what a few fine ones suggest. Each count starts from one half.
        """
        shares = [np.ones(1)]
        for above, seen in zip(self.hierarchy.parents, self.per_class(), strict=True):
            parents, counts = np.clip(above, 0, None), seen + 0.5
            shares.append(shares[-1][parents] * counts / np.bincount(parents, counts)[parents])
        return shares[1:]

    def labelled(self, level: int) -> np.ndarray:
        """The pool X(level): the images whose label is known at that level."""
        return np.flatnonzero(self.values[:, level] != UNKNOWN)

    def unlabelled(self, level: int) -> np.ndarray:
        """The pool U(level) of equation 1: images with no label, or only coarser ones."""
        return np.flatnonzero(self.values[:, level] == UNKNOWN)

    def take(self, rows: np.ndarray) -> "LabelTable":
        return LabelTable(self.hierarchy, self.values[rows])

    def truncate(self, depths: np.ndarray) -> "LabelTable":
        """Forget each image's labels past its entry of `depths`."""
        keep = np.arange(self.hierarchy.depth) < depths[:, None]
        return LabelTable(self.hierarchy, np.where(keep, self.values, UNKNOWN))

    def as_given(self) -> "LabelTable":
        """End each label where its branch really ends, without the levels that it was carried down."""
        finest = self.values[:, -1]
        return self.truncate(self.depths - np.where(finest == UNKNOWN, 0, self.hierarchy.carried_levels()[finest]))

    def finest(self, depth: int) -> "LabelTable":
        """Keep the `depth` finest levels."""
        return LabelTable(self.hierarchy.finest(depth), self.values[:, -depth:])
