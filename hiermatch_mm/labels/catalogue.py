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
from hiermatch_mm.labels.account import Account
from hiermatch_mm.labels.decisions import HARD, PICKS
from hiermatch_mm.labels.entries import Entries, Thing
from hiermatch_mm.labels.formats.exports import require_template
from hiermatch_mm.labels.formats.registry import read_source, read_taxonomy
from hiermatch_mm.labels.formats.source import Reading, Source
from hiermatch_mm.labels.locate import Locator, describe_passed_over, existing, walk_images
from hiermatch_mm.labels.names.spelling import UNKNOWN_NAMES, Speller, fold_heading
from hiermatch_mm.labels.names.typos import likely_typos
from hiermatch_mm.labels.records import MAX_IMAGES, PARTS, Cells, Problems, Records
from hiermatch_mm.labels.tables.renames import read_renames
from hiermatch_mm.labels.tables.table import Frame
from hiermatch_mm.labels.tree import Placed, build_tree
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
        descriptions: What the taxonomy or the label files say about some of the finest classes.
        things: By path, for the images that have boxes or several labels. Training does not use them.
    """

    images: list[str]
    labels: LabelTable
    parts: np.ndarray
    groups: np.ndarray
    origins: np.ndarray
    sources: list[Records]
    problems: Problems
    descriptions: dict[int, Description]
    things: dict[str, list[Thing]]

    @property
    def accounts(self) -> list[Account]:
        """What became of each source's labels."""
        read = (source for source in self.sources if source.format and source.outcomes.total())
        return [Account(str(source.path), source.format, source.levels, source.outcomes) for source in read]

    def place(self, index: int) -> str:
        """Say where an image was named: "labels.csv, row 7", or "" if it was found in a folder."""
        source, number = self.origins[index]
        return self.sources[source].place(number, "") if source >= 0 and number > 0 else ""

    def rows(self, part: str) -> np.ndarray:
        return np.flatnonzero(self.parts == PARTS.index(part))

    def take(self, rows: np.ndarray) -> "Catalogue":
        arrays = {name: getattr(self, name)[rows] for name in ("parts", "groups", "origins")}
        return replace(self, images=[self.images[row] for row in rows], labels=self.labels.take(rows), **arrays)

    def picks(self) -> np.ndarray:
        """Return how each image came to be labelled, as an index into `decisions.PICKS`."""
        picks = np.full(len(self.images), PICKS.index(""))
        for at, source in enumerate(self.sources):
            if source.suggested:
                rows = np.flatnonzero((self.origins[:, 0] == at) & (self.labels.depths > 0))
                made = ((source.decisions or {}).get(number) for number in self.origins[rows, 1].tolist())
                picks[rows] = [PICKS.index(decision.picked if decision else HARD) for decision in made]
        return picks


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
    image_path: str | None = None,
    rename: str | Path | None = None,
    folders: str | None = None,
    may_lack_classes: bool = False,
) -> Catalogue:
    """Read and cross-check labels. No image is opened, and errors in rows are collected, not raised.

    Args:
        labels: Files, folders, DataFrames and records, each perhaps paired with the part that all its images are in.
        images: Where relative paths start. Images there that no file lists are unlabelled.
        taxonomy: A file that all labels must agree with, or a model's tree, which they may extend.
        group: The column that says which photos belong together, if it is not named "group".
        image_path: Builds a photo's path from a table's columns, as in "{site}/{file}".
        rename: A table of old names and new ones.
        folders: How to read a folder: "classes", "sites", "keywords", "keywords:ROOT" or "unlabelled".
        may_lack_classes: With no label and no taxonomy, give a tree of one placeholder in place of an error.
    """
    problems, speller = Problems(), Speller(UNKNOWN_NAMES if unknown is None else unknown)
    require(not levels or len(set(map(fold_heading, levels))) == len(levels), "--levels names a level twice.")
    folder = None if images is None else existing(images)
    require(folder is None or folder.is_dir(), f"{images} is not a folder.")
    renames = {} if rename is None else read_renames(existing(rename))
    if image_path is not None:
        require_template(image_path)
    named = (given[0] if isinstance(given, tuple) else given for given in (*labels, taxonomy, rename))
    files = frozenset(Path(file).expanduser().resolve() for file in named if isinstance(file, str | Path))
    reading = Reading(speller, problems, levels, group, folder, image_path, folders, named=files, renames=renames)

    tree: Hierarchy | None
    described: dict[Cells, Description] = {}
    if isinstance(taxonomy, str | Path | Frame):
        classes = read_taxonomy(_source(taxonomy, reading))
        (tree, (placed,)), closed = build_tree([classes], levels, None, False, speller, problems, renames), True
        described, reading = _descriptions(classes, placed), replace(reading, taxonomy=tree)
    else:
        tree, closed = taxonomy, False
    sources, parts = _read_sources(labels, reading, tree)
    hierarchy, paths = build_tree(sources, levels, tree, closed, speller, problems, renames, may_lack_classes)
    for source, placed in zip(sources, paths, strict=True):  # the taxonomy's words come first
        described = _descriptions(source, placed) | described

    passed_over: Counter[str] = Counter()
    unlisted = list(map(Locator([folder]), walk_images(os.path.abspath(folder), passed_over))) if folder else []
    problems.notices += describe_passed_over(folder or "", passed_over)
    photos = Entries(sources, folder, speller, problems)
    photos.read(parts, paths, unlisted)
    found = photos.found
    require(len(found) <= MAX_IMAGES, f"There are more than the limit of {MAX_IMAGES:,} images.")
    if speller.unknown_counts:
        words = ", ".join(f"'{word}' ({count:,})" for word, count in speller.unknown_counts.most_common(10))
        problems.notices.append(f"{speller.unknown_counts.total():,} cells were read as unknown: {words}.")

    ordered = sorted(found)
    entries = [found[image] for image in ordered]
    table = LabelTable.from_paths(hierarchy, (entry.label for entry in entries))
    problems.notices += [] if closed else likely_typos(table)
    if problems.changes:
        was, now = min(problems.changes.items())
        problems.notices.append(
            f"{len(problems.changes):,} labels were not read as typed, such as '{was}', which is "
            f"'{now or 'unknown'}'. `hiermatch check` lists them all."
        )
    return Catalogue(
        ordered,
        table,
        np.fromiter((PARTS.index(entry.part or "train") for entry in entries), np.int8),
        np.fromiter((photos.groups.get(image, -1) for image in ordered), np.int64),
        np.fromiter((number for entry in entries for number in entry[2:4]), np.int64).reshape(-1, 2),
        sources,
        problems,
        _by_finest_class(described, hierarchy),
        photos.things,
    )


def as_list(labels: Labels | Sequence[Labels]) -> list[Labels]:
    return [labels] if isinstance(labels, str | Path | Frame) else list(labels)


def _source(given: Labels, reading: Reading) -> Source:
    return Source(given if isinstance(given, Frame) else existing(given), reading)


def _read_sources(
    labels: Sequence[Labels | Records | tuple[str | Path, str]], reading: Reading, tree: Hierarchy | None
) -> tuple[list[Records], list[str]]:
    """Also returns the part that each one's images are all in, or "". The first to name its levels sets them."""
    sources, parts = list[Records](), list[str]()
    for given in labels:
        file, part = given if isinstance(given, tuple) else (given, "")
        known = tree.levels if tree else next((source.levels for source in sources if source.levels), None)
        read = [file] if isinstance(file, Records) else read_source(_source(file, replace(reading, tree_levels=known)))
        for source in read:
            if source.unused_ranks and not (tree or reading.levels) and any(s.levels for s in sources):
                first = next(other.path for other in sources if other.levels)
                extra = source.unused_ranks[0]
                raise HierMatchError(
                    f"{source.path} has a column {extra}, which {first} lacks. Add it there, even if empty."
                )
            sources.append(source)
            parts.append(part)
    if reading.group is not None and all(source.groups is None for source in sources):
        raise HierMatchError(f"--group names the column '{reading.group}', which no label file has.")
    return sources, parts


def _descriptions(source: Records, placed: Placed) -> dict[Cells, Description]:
    return {placed[cells][0]: words for cells, words in source.descriptions.items() if cells in placed}


def _by_finest_class(described: dict[Cells, Description], hierarchy: Hierarchy) -> dict[int, Description]:
    finest = LabelTable.from_paths(hierarchy, described).values[:, -1].tolist()
    return {at: words for at, words in zip(finest, described.values(), strict=True) if at >= 0}
