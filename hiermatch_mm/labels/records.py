"""What a reader found, before any of it is checked against the rest."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels.account import Outcome
from hiermatch_mm.labels.decisions import Decision
from hiermatch_mm.structures import Description

MAX_IMAGES = 5_000_000
MAX_CLASSES = 50_000
MAX_LEVELS = 32
MAX_FILE_BYTES = 2**30
MAX_JSON_BYTES = 2**32

PARTS = ("train", "val", "test")
PART_NAMES = {
    **dict.fromkeys(("train", "training", "unlabelled", "unlabeled"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
}

Cells = tuple[str, ...]
Record = tuple[int, str, Cells, str]
"""A row's number, its image, its labels as typed (coarse to fine), and its part or ""."""


class Box(NamedTuple):
    """In pixels, or if `is_relative`, in shares of the photo's width and height."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float
    is_relative: bool = False

    @classmethod
    def of_size(cls, x: float, y: float, width: float, height: float, is_relative: bool = False) -> "Box":
        return cls(x, y, x + width, y + height, is_relative)


@dataclass
class Records:
    """One file or folder of labels.

    Attributes:
        levels: Their names, or None if only the depth of the labels tells how many there are.
        unit: What the records' numbers count, for messages. Empty if images name themselves.
        classes: Class paths that exist even if no image has them.
        any_level: A label of one name may be a class of any level.
        unused_ranks: Columns with the name of a rank that were not read.
        descriptions: What the file says about the class that each label names.
        groups: The group that a row names, by its number. None if the source has no column for groups.
        suggested: It is a table that `suggest` or `label` wrote, whose answers replace older labels.
        column_of_paths: The user named that as the one level, so its depths have no names.
        decisions: By row, if it is from `label`.
        format: What it was read as, in words.
        outcomes: What became of its labels. A reader counts those that it leaves out.
        boxes: By the position in `rows`.
        photo_ids: By row, if it is from `label`: what its photo held when the decision was made.
        followed: Likewise: where that photo now is, or None if another has replaced it.
        headings: Likewise: the level that each column was read as.
        folder: The folder that it was found in, where its photos are looked for.
    """

    path: Path
    rows: Iterable[Record]
    levels: list[str] | None
    unit: str = "row"
    classes: list[Cells] = field(default_factory=list)
    any_level: bool = False
    unused_ranks: list[str] = field(default_factory=list)
    descriptions: dict[Cells, Description] = field(default_factory=dict)
    groups: dict[int, str] | None = None
    suggested: bool = False
    column_of_paths: bool = False
    decisions: dict[int, Decision] | None = None
    format: str = ""
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    boxes: dict[int, Box] = field(default_factory=dict)
    photo_ids: dict[int, str] = field(default_factory=dict)
    followed: dict[int, str | None] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    folder: Path | None = None

    def place(self, number: int, image: str) -> str:
        return f"{self.path}, {self.unit} {number}" if self.unit else image


class Problems:
    """Collects errors and notices, so that one run reports them all. `changes` are labels as typed and as read."""

    SHOWN = 20

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.notices: list[str] = []
        self.changes: dict[str, str] = {}

    def raise_errors(self, advice: str = "") -> None:
        if len(self.errors) == 1:
            raise HierMatchError(f"{self.errors[0]} {advice}".strip())
        if self.errors:
            lines = [f"{len(self.errors):,} problems:", *self.errors[: self.SHOWN]]
            if len(self.errors) > self.SHOWN:
                lines.append(f"... and {len(self.errors) - self.SHOWN:,} more.")
            raise HierMatchError("\n  ".join(lines) + (f"\n{advice}" if advice else ""))


def part_named(words: Iterable[str]) -> str:
    """Return the part that the last of these words to name one names, or ""."""
    parts = (PART_NAMES.get(word.casefold().rstrip("0123456789"), "") for word in words)
    return ["", *filter(None, parts)][-1]


def read_start(path: Path | str) -> bytes:
    """Return enough of a file to find its signature."""
    with open(path, "rb") as file:
        return file.read(4096)


def read_limited(path: Path, limit: int | None = None) -> bytes:
    if (size := path.stat().st_size) > (limit := limit or MAX_FILE_BYTES):
        raise HierMatchError(f"{path} is {size / 2**30:.1f} GB, over the limit of {limit // 2**30} GB.")
    return path.read_bytes()
