"""From the records of any reader to a tree, and one label and part for each image."""

import gc
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.coco import read_coco
from hiermatch_mm.labels.folders import read_folders
from hiermatch_mm.labels.label_file import read_label_file, read_taxonomy
from hiermatch_mm.labels.locate import Locator, describe_passed_over, existing, walk_images
from hiermatch_mm.labels.nabirds import is_nabirds, read_nabirds
from hiermatch_mm.labels.names import UNKNOWN_NAMES, Speller, fold, fold_heading
from hiermatch_mm.labels.records import MAX_IMAGES, PARTS, Cells, Problems, Records
from hiermatch_mm.labels.table import Frame
from hiermatch_mm.labels.tree import build_tree
from hiermatch_mm.structures import Description, Hierarchy, LabelTable

Labels = str | Path | Frame


@dataclass(frozen=True)
class Catalogue:
    """Every image that the labels name, in the order of their paths. Rows with an error are left out.

    Attributes:
        images: Absolute paths.
        parts: For each image, an index into `PARTS`.
        groups: For each image, a number for the group that the labels give it, or -1.
        origins: For each image, the file (-1 if none) and row that gave its label.
        descriptions: What the taxonomy says about some of the finest classes.
    """

    images: list[str]
    labels: LabelTable
    parts: np.ndarray
    groups: np.ndarray
    origins: np.ndarray
    sources: list[Records]
    problems: Problems
    descriptions: dict[int, Description]

    def place(self, index: int) -> str:
        """Say where an image was named: "labels.csv, row 7", or "" if it was found in a folder."""
        source, number = self.origins[index]
        return self.sources[source].place(number, "") if source >= 0 and number > 0 else ""

    def rows(self, part: str) -> np.ndarray:
        return np.flatnonzero(self.parts == PARTS.index(part))

    def take(self, rows: np.ndarray) -> "Catalogue":
        arrays = {name: getattr(self, name)[rows] for name in ("parts", "groups", "origins")}
        return replace(self, images=[self.images[row] for row in rows], labels=self.labels.take(rows), **arrays)

    def suggested(self) -> np.ndarray:
        """Return whether each image has its label from a table that `suggest` wrote."""
        by_source = np.array([*(source.suggested for source in self.sources), False])
        return by_source[self.origins[:, 0]] & (self.labels.depths > 0)


@contextmanager
def _without_collection() -> Iterator[None]:
    """The garbage collector would walk millions of rows again and again, and none is in a cycle."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def read_catalogue(
    labels: Sequence[Labels | Records | tuple[str | Path, str]],
    images: str | Path | None = None,
    taxonomy: Labels | Hierarchy | None = None,
    levels: Sequence[str] | None = None,
    unknown: Sequence[str] | None = None,
    group: str | None = None,
) -> Catalogue:
    """Read and cross-check labels. No image is opened, and errors in rows are collected, not raised.

    Args:
        labels: Files, folders, DataFrames and records, each perhaps paired with the part that all its images are in.
        images: Where relative paths start. Images there that no file lists are unlabelled.
        taxonomy: A file that all labels must agree with, or a model's tree, which they may extend.
        group: The column that says which photos belong together, if it is not named "group".
    """
    problems, speller = Problems(), Speller(UNKNOWN_NAMES if unknown is None else unknown)
    require(not levels or len(set(map(fold_heading, levels))) == len(levels), "--levels names a level twice.")
    folder = None if images is None else existing(images)
    require(folder is None or folder.is_dir(), f"{images} is not a folder.")
    tree: Hierarchy | None
    described: dict[Cells, Description] = {}
    if isinstance(taxonomy, str | Path | Frame):
        classes = read_taxonomy(_source(taxonomy), levels, speller, problems)
        (tree, (placed,)), closed = build_tree([classes], levels, None, False, speller, problems), True
        described = {placed[cells]: words for cells, words in classes.descriptions.items() if cells in placed}
    else:
        tree, closed = taxonomy, False

    sources: list[Records] = []
    forced = []
    for given in labels:
        file, part = given if isinstance(given, tuple) else (given, "")
        known = tree.levels if tree else next((source.levels for source in sources if source.levels), None)
        sources.append(
            file if isinstance(file, Records) else _read(_source(file), levels, known, group, speller, problems)
        )
        forced.append(part)
        if known and not (tree or levels) and (extra := sources[-1].unused_ranks):
            raise HierMatchError(
                f"{sources[-1].path} has a column {extra[0]}, which {sources[0].path} lacks. "
                "Add it there, even if empty."
            )
    if group is not None and all(source.groups is None for source in sources):
        raise HierMatchError(f"--group names the column '{group}', which no label file has.")
    hierarchy, paths = build_tree(sources, levels, tree, closed, speller, problems)

    found: dict[str, tuple[Cells, str, int, int]] = {}
    group_of: dict[str, int] = {}
    group_numbers: dict[str, int] = {}
    for at, (source, part, placed) in enumerate(zip(sources, forced, paths, strict=True)):
        locate = Locator([*filter(None, [folder]), source.path.parent])
        keys = ((cell, fold(cell)) for cell in set((source.groups or {}).values()))
        group_names = {cell: key for cell, key in keys if not speller.is_unknown(key)}
        for number, image, cells, stated in source.rows:
            if (path := placed.get(cells)) is not None:
                entry = (path, part or stated, at, number)
                if (earlier := found.setdefault(image := locate(image), entry)) is not entry:
                    found[image] = _merge(image, earlier, entry, sources, problems)
                if source.groups and (name := group_names.get(source.groups.get(number, ""))):
                    group_of.setdefault(image, group_numbers.setdefault(name, len(group_numbers)))
        source.rows, source.groups = (), None
    if folder is not None:
        passed_over: Counter[str] = Counter()
        locate = Locator([folder])
        for image in walk_images(os.path.abspath(folder), passed_over):
            found.setdefault(locate(image), ((), "", -1, 0))
        problems.notices += describe_passed_over(folder, passed_over)
    require(len(found) <= MAX_IMAGES, f"There are more than the limit of {MAX_IMAGES:,} images.")
    if speller.unknown_counts:
        words = ", ".join(f"'{word}' ({count:,})" for word, count in speller.unknown_counts.most_common(10))
        problems.notices.append(f"{speller.unknown_counts.total():,} cells were read as unknown: {words}.")

    ordered = sorted(found)
    entries = [found[image] for image in ordered]
    return Catalogue(
        ordered,
        LabelTable.from_paths(hierarchy, (entry[0] for entry in entries)),
        np.fromiter((PARTS.index(entry[1] or "train") for entry in entries), np.int8),
        np.fromiter((group_of.get(image, -1) for image in ordered), np.int64),
        np.fromiter((number for entry in entries for number in entry[2:]), np.int64).reshape(-1, 2),
        sources,
        problems,
        _by_finest_class(described, hierarchy),
    )


def as_list(labels: Labels | Sequence[Labels]) -> list[Labels]:
    return [labels] if isinstance(labels, str | Path | Frame) else list(labels)


def _source(given: Labels) -> Path | Frame:
    return given if isinstance(given, Frame) else existing(given)


def _by_finest_class(described: dict[Cells, Description], hierarchy: Hierarchy) -> dict[int, Description]:
    finest = LabelTable.from_paths(hierarchy, described).values[:, -1].tolist()
    return {at: words for at, words in zip(finest, described.values(), strict=True) if at >= 0}


def _read(
    path: Path | Frame,
    levels: Sequence[str] | None,
    known: Sequence[str] | None,
    group: str | None,
    speller: Speller,
    problems: Problems,
) -> Records:
    if isinstance(path, Path) and path.is_dir():
        return read_nabirds(path) if is_nabirds(path) else read_folders(path, problems)
    if isinstance(path, Path) and path.suffix.lower() == ".json":
        return read_coco(path, levels or known, group, problems)
    return read_label_file(path, levels, known, group, speller, problems)


def _merge(
    image: str,
    first: tuple[Cells, str, int, int],
    second: tuple[Cells, str, int, int],
    sources: list[Records],
    problems: Problems,
) -> tuple[Cells, str, int, int]:
    """Keep the finer of two labels of one image, if one refines the other."""
    coarser, finer = sorted((first, second), key=lambda entry: len(entry[0]))
    places = [sources[source].place(number, image) for _, _, source, number in (first, second)]
    if first[1] and second[1] and first[1] != second[1]:
        problems.errors.append(
            f"{places[1]}: {image} is in {second[1]} here and in {first[1]} at {places[0]}, "
            "which would inflate the score."
        )
    elif finer[0][: len(coarser[0])] != coarser[0]:
        problems.errors.append(
            f"{places[1]}: {image} is {' > '.join(second[0])} here, but {' > '.join(first[0])} at {places[0]}."
        )
    return (finer[0], first[1] or second[1], *finer[2:])
