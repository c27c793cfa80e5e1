"""One label for each photo that any source names, with its part, its group and its boxes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from hiermatch_mm.labels.account import left_out
from hiermatch_mm.labels.decisions import UNUSABLE
from hiermatch_mm.labels.finding import Finder, needs_finding
from hiermatch_mm.labels.identity import follow
from hiermatch_mm.labels.locate import Locator
from hiermatch_mm.labels.merging import Entry, merge
from hiermatch_mm.labels.names.spelling import Speller, fold
from hiermatch_mm.labels.records import Box, Cells, Problems, Records
from hiermatch_mm.labels.tree import Placed


class Thing(NamedTuple):
    """One of several animals in a photo, or one that has a box."""

    path: Cells
    box: Box | None


class Entries:
    """Takes the sources' rows, and lets them go.

    Attributes:
        found: By the photo's absolute path, as are `groups` and `things`.
    """

    def __init__(self, sources: Sequence[Records], folder: Path | None, speller: Speller, problems: Problems) -> None:
        self._sources, self._folder, self._speller, self._problems = sources, folder, speller, problems
        self.found, self.groups, self.things = dict[str, Entry](), dict[str, int](), dict[str, list[Thing]]()
        self._repeated, self._unusable, self._group_numbers = dict[str, list[Entry]](), set[str](), dict[str, int]()

    def read(self, parts: Sequence[str], placed: Sequence[Placed], unlisted: Sequence[str]) -> None:
        """Decisions come last, since they look for their photos among all others, and the `unlisted` ones."""
        for at, source in sorted(enumerate(self._sources), key=lambda pair: pair[1].decisions is not None):
            locate = self._locator(source)
            if source.decisions is not None:
                paths = {number: locate(image) for number, image, _, _ in source.rows}
                unusable = {number for number, made in source.decisions.items() if made.kind == UNUSABLE}
                source.followed = follow(paths, source.photo_ids, {*self.found, *unlisted}, unusable)
                self._report_replaced(source, paths)
            self._add(at, parts[at], placed[at], locate)
            source.rows, source.groups, source.boxes = (), None, {}
        for image in unlisted:
            self.found.setdefault(image, Entry((), "", -1, 0))
        self._merge()
        self._leave_out_unusable()

    def _locator(self, source: Records) -> Callable[[str], str]:
        base = source.path.parent.parent if source.path.parent.is_file() else source.path.parent  # beside a zip
        bases = [base, source.folder, self._folder] if source.suggested or source.folder else [self._folder, base]
        locate = Locator([*filter(None, bases)])
        find = Finder((row[1] for row in source.rows if needs_finding(row[1])), locate, self._folder or source.folder)
        return lambda image: find(image) if needs_finding(image) else locate(image)

    def _add(self, at: int, part: str, placed: Placed, locate: Callable[[str], str]) -> None:
        source = self._sources[at]
        keys = ((cell, fold(cell)) for cell in set((source.groups or {}).values()))
        group_names = {cell: key for cell, key in keys if not self._speller.is_unknown(key)}
        for position, (number, written, cells, stated) in enumerate(source.rows):
            if cells not in placed:
                continue
            (path, outcome), image = placed[cells], source.followed[number] if source.followed else locate(written)
            if outcome:
                source.outcomes[outcome if image is not None else left_out("its photo has been replaced")] += 1
            if image is None:
                continue
            entry = Entry(path, part or stated, at, number, outcome)
            if source.decisions and number in source.decisions and source.decisions[number].kind == UNUSABLE:
                self._unusable.add(image)
            if (earlier := self.found.setdefault(image, entry)) is not entry:
                self._repeated.setdefault(image, [earlier]).append(entry)
            if source.groups and (name := group_names.get(source.groups.get(number, ""))):
                self.groups.setdefault(image, self._group_numbers.setdefault(name, len(self._group_numbers)))
            if source.boxes and position in source.boxes:
                self.things.setdefault(image, []).append(Thing(path, source.boxes[position]))

    def _report_replaced(self, source: Records, paths: dict[int, str]) -> None:
        if replaced := [number for number, path in source.followed.items() if path is None]:
            self._problems.notices.append(
                f"{source.path}: {len(replaced):,} photos have changed since their decisions, which are not used. "
                f"The first is {paths[replaced[0]]}, in row {replaced[0]}. If one was only edited, clear its photo_id."
            )

    def _merge(self) -> None:
        shared: list[str] = []
        for image, entries in self._repeated.items():
            entries.sort(key=lambda entry: entry.source)
            before, self.found[image] = len(shared), merge(image, entries, self._sources, self._problems, shared)
            if len(shared) > before and image not in self.things:
                self.things[image] = [Thing(path, None) for path in sorted({entry.label for entry in entries} - {()})]
        if shared:
            listed = "; ".join(shared[:3]) + "; ..." * (len(shared) > 3)
            self._problems.notices.append(
                f"{len(shared):,} photos have two labels, and keep what those share: {listed}."
            )

    def _leave_out_unusable(self) -> None:
        if self._unusable:
            self._problems.notices.append(f"{len(self._unusable):,} photos are marked as unusable, and are left out.")
        for image in self._unusable:
            if (entry := self.found.pop(image)).outcome and entry.outcome.kind != "left_out":
                self._sources[entry.source].outcomes.subtract([entry.outcome])
                self._sources[entry.source].outcomes[left_out("its photo is marked as unusable")] += 1
