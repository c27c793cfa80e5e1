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
from hiermatch_mm.labels.decisions import HARD, PICKS, UNUSABLE
from hiermatch_mm.labels.finding import Finder, needs_finding
from hiermatch_mm.labels.label_file import Reading, read_taxonomy
from hiermatch_mm.labels.locate import Locator, describe_passed_over, existing, walk_images
from hiermatch_mm.labels.merging import Entry, merge
from hiermatch_mm.labels.names import UNKNOWN_NAMES, Speller, fold, fold_heading
from hiermatch_mm.labels.records import MAX_IMAGES, PARTS, Cells, Problems, Records
from hiermatch_mm.labels.renaming import read_renames
from hiermatch_mm.labels.sources import read_source
from hiermatch_mm.labels.table import Frame
from hiermatch_mm.labels.table_formats import require_template
from hiermatch_mm.labels.tree import build_tree
from hiermatch_mm.labels.typos import likely_typos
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
        may_lack_classes: With no label and no taxonomy, give a tree of one placeholder in place of an error.
    """
    problems, speller = Problems(), Speller(UNKNOWN_NAMES if unknown is None else unknown)
    require(not levels or len(set(map(fold_heading, levels))) == len(levels), "--levels names a level twice.")
    folder = None if images is None else existing(images)
    require(folder is None or folder.is_dir(), f"{images} is not a folder.")
    renames = {} if rename is None else read_renames(existing(rename))
    if image_path is not None:
        require_template(image_path)
    tree: Hierarchy | None
    described: dict[Cells, Description] = {}
    if isinstance(taxonomy, str | Path | Frame):
        classes = read_taxonomy(_source(taxonomy), levels, speller, problems)
        (tree, (placed,)), closed = build_tree([classes], levels, None, False, speller, problems, renames), True
        described = {placed[cells]: words for cells, words in classes.descriptions.items() if cells in placed}
    else:
        tree, closed = taxonomy, False

    sources: list[Records] = []
    forced, class_names = [], dict[str, str]()
    for given in labels:
        file, part = given if isinstance(given, tuple) else (given, "")
        known = tree.levels if tree else next((source.levels for source in sources if source.levels), None)
        sources.append(
            file
            if isinstance(file, Records)
            else read_source(
                _source(file), Reading(levels, known, group, image_path, speller, problems, class_names), folder
            )
        )
        forced.append(part)
        if known and not (tree or levels) and (extra := sources[-1].unused_ranks):
            raise HierMatchError(
                f"{sources[-1].path} has a column {extra[0]}, which {sources[0].path} lacks. "
                "Add it there, even if empty."
            )
    if group is not None and all(source.groups is None for source in sources):
        raise HierMatchError(f"--group names the column '{group}', which no label file has.")
    hierarchy, paths = build_tree(sources, levels, tree, closed, speller, problems, renames, may_lack_classes)
    for source, placed in zip(sources, paths, strict=True):  # the taxonomy's words come first
        described = {
            placed[cells]: words for cells, words in source.descriptions.items() if cells in placed
        } | described

    found, group_of, unusable = _entries(sources, forced, paths, folder, speller, problems)
    if folder is not None:
        passed_over: Counter[str] = Counter()
        locate = Locator([folder])
        for image in walk_images(os.path.abspath(folder), passed_over):
            found.setdefault(locate(image), Entry((), "", -1, 0))
        problems.notices += describe_passed_over(folder, passed_over)
    if unusable:
        problems.notices.append(f"{len(unusable):,} photos are marked as unusable, and are left out.")
        found = {image: entry for image, entry in found.items() if image not in unusable}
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


def _entries(
    sources: list[Records],
    parts: list[str],
    paths: list[dict[Cells, Cells]],
    folder: Path | None,
    speller: Speller,
    problems: Problems,
) -> tuple[dict[str, Entry], dict[str, int], set[str]]:
    """Return each photo's label, the number of its group if it has one, and the unusable ones. The rows are let go."""
    unusable: set[str] = set()
    found: dict[str, Entry] = {}
    repeated: dict[str, list[Entry]] = {}
    group_of, group_numbers = dict[str, int](), dict[str, int]()
    for at, (source, part, placed) in enumerate(zip(sources, parts, paths, strict=True)):
        base = source.path.parent.parent if source.path.parent.is_file() else source.path.parent  # beside a zip
        locate = Locator([*filter(None, [base, folder] if source.suggested else [folder, base])])
        find = Finder((row[1] for row in source.rows if needs_finding(row[1])), locate, folder)
        keys = ((cell, fold(cell)) for cell in set((source.groups or {}).values()))
        group_names = {cell: key for cell, key in keys if not speller.is_unknown(key)}
        for number, image, cells, stated in source.rows:
            if (path := placed.get(cells)) is not None:
                entry = Entry(path, part or stated, at, number)
                image = find(image) if needs_finding(image) else locate(image)
                if source.decisions and number in source.decisions and source.decisions[number].kind == UNUSABLE:
                    unusable.add(image)
                if (earlier := found.setdefault(image, entry)) is not entry:
                    repeated.setdefault(image, [earlier]).append(entry)
                if source.groups and (name := group_names.get(source.groups.get(number, ""))):
                    group_of.setdefault(image, group_numbers.setdefault(name, len(group_numbers)))
        source.rows, source.groups = (), None
    shared: list[str] = []
    found |= {image: merge(image, entries, sources, problems, shared) for image, entries in repeated.items()}
    if shared:
        listed = "; ".join(shared[: problems.SHOWN]) + "; ..." * (len(shared) > problems.SHOWN)
        problems.notices.append(f"{len(shared):,} photos have two labels, and keep what those share: {listed}.")
    return found, group_of, unusable
