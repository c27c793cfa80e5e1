"""A file, folder or DataFrame of labels, and how to read it. What several readers look at is loaded once."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels.formats.bundle import Bundle
from hiermatch_mm.labels.locate import SUFFIXES, describe_passed_over, suffix_of, walk_files
from hiermatch_mm.labels.names.spelling import Speller, fold, fold_heading
from hiermatch_mm.labels.records import MAX_IMAGES, MAX_JSON_BYTES, Problems, part_named, read_limited
from hiermatch_mm.labels.tables.table import Frame
from hiermatch_mm.structures import Hierarchy

_KEPT_IN_JSON = ("id", "filename", "imageid", "categoryid", "bbox", "group", "seqid", "location")


@dataclass(frozen=True)
class Reading:
    """The user's options, and what is known so far.

    Attributes:
        images: The folder of the photos.
        image_path: A template that builds a photo's path from columns.
        folders: How a folder is to be read.
        taxonomy: A tree that all labels must agree with.
        tree_levels: The levels of a tree that is already known.
        named: The files that the user gave, resolved.
        renames: New names by their folded old ones.
        class_names: By their numbers, in the annotation lists so far.
    """

    speller: Speller
    problems: Problems
    levels: Sequence[str] | None = None
    group: str | None = None
    images: Path | None = None
    image_path: str | None = None
    folders: str | None = None
    taxonomy: Hierarchy | None = None
    tree_levels: Sequence[str] | None = None
    named: frozenset[Path] = frozenset()
    renames: Mapping[str, str] = field(default_factory=dict)
    class_names: dict[str, str] = field(default_factory=dict)


class Source:
    def __init__(self, given: Path | Frame, reading: Reading) -> None:
        self.given, self.reading = given, reading
        self.path = Path("DataFrame") if isinstance(given, Frame) else given
        self.is_folder = isinstance(given, Path) and given.is_dir()
        self._top = os.path.abspath(self.path)
        self.suffix = "" if self.is_folder else self.path.suffix.lower()

    def bundle(self, *members: str) -> Bundle | None:
        """Return it as an export of several files. One of those `members` stands for all of it."""
        if self.is_folder or self.suffix == ".zip":
            return Bundle(self.path)
        return Bundle(self.path.parent) if self.path.name in members else None

    @cached_property
    def json(self) -> Any:
        """None unless it is a JSON file. What millions of COCO's entries hold in vain is forgotten at once."""
        if self.suffix != ".json":
            return None
        kept, seen = {*_KEPT_IN_JSON, fold_heading(self.reading.group or "")}, dict[str, bool]()

        def slimmed(entry: dict[str, Any]) -> dict[str, Any]:
            if "file_name" not in entry and "category_id" not in entry:
                return entry
            if not entry.keys() <= seen.keys():
                seen.update((key, fold_heading(key) in kept) for key in entry)
            return {key: value for key, value in entry.items() if seen[key]}

        try:
            return json.loads(read_limited(self.path, MAX_JSON_BYTES), object_hook=slimmed)
        except (ValueError, RecursionError) as error:
            raise HierMatchError(f"{self.path} is not valid JSON: {error}.") from error

    @cached_property
    def files(self) -> dict[str, list[str]]:
        """The absolute paths under a folder, by their suffix. The images' is ""."""
        files, passed_over = dict[str, list[str]](), Counter[str]()
        for path in walk_files(self._top, passed_over) if self.is_folder else ():
            suffix = suffix_of(path)
            files.setdefault("" if suffix in SUFFIXES else suffix or ".", []).append(path)
            if len(files.get("", ())) > MAX_IMAGES:
                raise HierMatchError(f"{self.path} has more than the limit of {MAX_IMAGES:,} images.")
        self.reading.problems.notices += describe_passed_over(self.path, passed_over)
        return files

    @property
    def images(self) -> list[str]:
        return self.files.get("", [])

    @cached_property
    def stems(self) -> set[str]:
        """The images' names, up to their first dot."""
        return {os.path.basename(image).split(".")[0] for image in self.images}

    @cached_property
    def has_subfolders(self) -> bool:
        """Whether its images lie in several folders, besides those of the splits."""
        one_of_each = {os.path.dirname(image): image for image in self.images}.values()
        places = {
            tuple(name for name in self.folders_of(image) if not part_named(fold(name).split()))
            for image in one_of_each
        }
        return len(places) > 1

    def folders_of(self, path: str) -> list[str]:
        """Return the folders from this one down to a file under it."""
        return path[len(self._top) :].strip(os.sep).split(os.sep)[:-1]
