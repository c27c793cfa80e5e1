"""Validation images and label budgets: stratified, seeded and saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hiermatch_mm.datasets.held_out_groups import hold_out_groups
from hiermatch_mm.datasets.image_set import ImageSet
from hiermatch_mm.datasets.source import Splits
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.files import read_json, to_json
from hiermatch_mm.structures import LabelTable, Provenance
from hiermatch_mm.structures.sampling import spread_evenly

FORMAT, VERSION = "hiermatch-split", 1


@dataclass(frozen=True)
class SplitSettings:
    """A config's `split`.

    Attributes:
        budget: The paper's (a, b, c): `a` images keep their finest label, `b` more only the
            next level's, and so on. Levels that are left out, None or "-" do not exist. Numbers with a
            decimal point are shares of the images that are left after validation, as in (0.1, 0.4).
            Without a budget, every label and level of the dataset is used.
        val_size: Images held out if the dataset has no validation part: a count, or a share
            of each class, rounded up.
        seed: Chooses the images. By default, the run's seed.
        file: A saved `split.json`, which chooses the images. It must hold the budget and `val_size`,
            if they are set. A budget may leave out its coarser levels, or give them no labels.
    """

    budget: Sequence[int | float | str | None] | int | float | None = None
    val_size: float = 0
    seed: int | None = None
    file: str | None = None

    def __post_init__(self) -> None:
        require(
            0 <= self.val_size < 1 or (self.val_size >= 1 and self.val_size % 1 == 0),
            f"split.val_size must be a count or a share below 1, not {self.val_size}.",
        )
        require(self.seed is None or self.seed >= 0, "split.seed cannot be negative.")
        require(self.seed is None or self.file is None, "split.file chooses the images, so split.seed cannot.")

    def counts(self, available: int) -> list[int] | None:
        """The budget in images and without its dashes, fine to coarse. Shares are of the `available` images."""
        if self.budget is None:
            return None
        entries = list(self.budget) if isinstance(self.budget, Sequence) else [self.budget]
        while entries and entries[-1] in (None, "-"):
            entries.pop()
        numbers = [entry for entry in entries if isinstance(entry, int | float) and entry >= 0]
        require(
            numbers and numbers == entries and bool not in map(type, numbers),
            f"split.budget must be counts from fine to coarse, such as (8000, 2000), not {self.budget!r}. "
            "Only the coarsest levels can be left out.",
        )
        if float not in map(type, numbers):
            return list(map(int, numbers))
        require(sum(numbers) < 1 + 1e-9, f"The shares of split.budget must add up to 1 at most: {self.budget!r}.")
        return np.diff(np.round(np.cumsum(numbers) * available), prepend=0).astype(int).tolist()


@dataclass(frozen=True)
class LabelSplit:
    """Which of a dataset's training images play which part.

    Attributes:
        size: The number of training images in the dataset.
        val: The images held out for validation, with any others of their groups.
        labelled: For each level in use, fine to coarse, the images labelled down to it and no
            further. None if all labels are used.
    """

    size: int
    val: np.ndarray
    labelled: list[np.ndarray] | None

    @classmethod
    def choose(cls, data: Splits, settings: SplitSettings, seed: int, resumed: Path | None = None) -> "LabelSplit":
        """Load the split that the settings name, or draw one. `resumed` is the split file of a run that goes on."""
        if data.val is not None:
            settings = replace(settings, val_size=0)
        labels, provenance = data.train.labels, data.train.provenance
        if settings.file is not None:
            return cls.load(Path(settings.file), labels)._within(settings, data.train)
        seed = seed if settings.seed is None else settings.seed
        if (
            resumed
            and resumed.is_file()
            and (plain := cls.draw(labels, settings, seed)).serialise() == resumed.read_bytes()
        ):
            return plain  # its run held out single images, and must keep to them
        return cls.draw(labels, settings, seed, provenance)

    @classmethod
    def draw(
        cls, labels: LabelTable, settings: SplitSettings, seed: int, provenance: Provenance | None = None
    ) -> "LabelSplit":
        """Draw from the images with a finest label. For one seed, a larger budget extends a smaller one."""
        rng = np.random.default_rng(seed)
        pool = labels.labelled(-1)
        classes = labels.values[pool, -1]
        ranks, sizes = spread_evenly(classes, rng)
        ties = rng.permutation(labels.hierarchy.sizes[-1])[classes]

        spare = np.flatnonzero(ranks < sizes - 1)  # a class's last label stays in training
        spare = spare[np.lexsort((ties[spare], ranks[spare] / sizes[spare]))]
        if settings.val_size < 1:
            val = spare[ranks[spare] / sizes[spare] < settings.val_size]
        else:
            val = spare[: int(settings.val_size)]
            require(
                len(val) == settings.val_size,
                f"split.val_size is {settings.val_size}, but only {len(spare):,} labelled images can be spared.",
            )

        held_out = np.sort(pool[val])
        if len(val) and provenance is not None and not provenance.is_independent():
            held_out = hold_out_groups(labels, provenance, np.bincount(classes[val]), rng)
            val = np.flatnonzero(np.isin(pool, held_out))
            ranks = spread_evenly(2 * classes + np.isin(pool, held_out), rng)[0]
        else:
            ranks = ranks - np.bincount(classes[val], minlength=labels.hierarchy.sizes[-1])[classes]

        counts = settings.counts(len(pool) - len(val))
        if counts is None:
            return cls(len(labels), held_out, None)
        rest = np.setdiff1d(np.arange(len(pool)), val)
        rest = rest[np.lexsort((ties[rest], ranks[rest] / sizes[rest]))]
        _check_budget(counts, labels, len(rest), len(val))
        parts = np.split(pool[rest], np.cumsum(counts))[:-1]
        return cls(len(labels), held_out, [np.sort(part) for part in parts])

    def _within(self, settings: SplitSettings, train: ImageSet) -> "LabelSplit":
        """Return the part of a saved split that the settings ask for, or refuse if it has no such part."""
        if settings.val_size and train.provenance.is_independent():  # whole groups add up to no set number
            wanted = len(self.draw(train.labels, SplitSettings(val_size=settings.val_size), 0).val)
            require(
                wanted == len(self.val),
                f"{settings.file} holds out {len(self.val):,} images, but split.val_size asks for {wanted:,}. "
                "To follow the file, set split.val_size=0.",
            )
        if (counts := settings.counts(len(np.setdiff1d(train.labels.labelled(-1), self.val)))) is None:
            return self
        saved = self.labelled or []
        parts = [rows if count else rows[:0] for rows, count in zip(saved, counts, strict=False)]
        require(
            list(map(len, parts)) == counts,
            f"{settings.file} has {f'the budget {tuple(map(len, saved))}' if saved else 'no budget'}, but split.budget "
            f"is {tuple(counts)}. To follow the file, set split.budget=None.",
        )
        return replace(self, labelled=parts)

    def apply(self, data: Splits) -> Splits:
        """Return the data that a run may see. Its `train` has no label outside the budget."""
        depth = data.hierarchy.depth if self.labelled is None else len(self.labelled)

        def in_use(part: ImageSet) -> ImageSet:
            return part.relabel(part.labels.finest(depth), part.labels)

        train = in_use(data.train)
        scored = self.val[train.labels.depths[self.val] > 0]
        val = train.take(scored) if len(scored) else in_use(data.val) if data.val else None
        kept, hidden = np.setdiff1d(np.arange(self.size), self.val), None
        if self.labelled is not None:
            hidden = train.labels.take(kept)
            depths = np.zeros(self.size, dtype=np.int64)
            for coarser_by, rows in enumerate(self.labelled):
                depths[rows] = depth - coarser_by
            train = train.relabel(train.labels.truncate(depths))  # which drops its whole labels too
        test = in_use(data.test) if data.test else None
        return Splits(train.take(kept), val, test, data.notices, hidden, data.descriptions, data.hierarchy)

    def serialise(self) -> bytes:
        labelled = None if self.labelled is None else [rows.tolist() for rows in self.labelled]
        content = {"size": self.size, "val": self.val.tolist(), "labelled": labelled}
        return to_json({"format": FORMAT, "version": VERSION, **content}, indent=None)

    @classmethod
    def load(cls, path: Path, labels: LabelTable) -> "LabelSplit":
        """Read a saved split, and check it against the dataset's training labels."""
        content = read_json(path)
        require(isinstance(content, dict) and content.get("format") == FORMAT, f"{path} is not a split file.")
        require(content.get("version") == VERSION, f"{path} was written by a newer hiermatch-mm. Upgrade to open it.")
        size = len(labels)
        require(content.get("size") == size, f"{path} is for {content.get('size')} images, but the dataset has {size}.")
        try:
            lists = [content["val"], *(content["labelled"] or ())]
            rows = [row for part in lists for row in part]
        except (KeyError, TypeError) as error:
            raise HierMatchError(f"{path} needs lists of image numbers under 'val' and 'labelled'.") from error
        for row in rows:
            require(type(row) is int and 0 <= row < size, f"{path}: {row!r} is not an image number below {size}.")
        require(len(set(rows)) == len(rows), f"{path} lists an image twice.")
        val, *labelled = (np.array(part, dtype=np.int64) for part in lists)
        require(len(labelled) <= labels.hierarchy.depth, f"{path} has more levels than the dataset.")
        return cls(size, val, labelled or None)


def _check_budget(counts: list[int], labels: LabelTable, available: int, held_out: int) -> None:
    start = f"The label budget {tuple(counts)} cannot be met"
    levels = labels.hierarchy.levels
    classes = len(np.unique(labels.values[labels.labelled(-1), -1]))
    require(
        len(counts) <= len(levels),
        f"{start}: it has {len(counts)} levels, and the dataset has {len(levels)} ({', '.join(levels)}).",
    )
    require(
        sum(counts) <= available,
        f"{start}: it needs {sum(counts):,} images, and {available:,} are left after {held_out:,} for validation.",
    )
    require(
        not 0 < counts[0] < classes,
        f"{start}: each of the {classes} classes needs at least one finest label, unless none has any.",
    )
