"""Completes partial labels from a tree."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hiermatch_mm.errors import nearest
from hiermatch_mm.labels.names.ranks import RANKS
from hiermatch_mm.labels.names.spelling import Speller, fold, fold_heading
from hiermatch_mm.labels.records import Cells
from hiermatch_mm.structures import Hierarchy
from hiermatch_mm.structures.hierarchy import placeholder

_SUGGESTIONS = 40  # finding a near name is slow in a large tree


class LabelError(Exception):
    """Why a label has no one place in the tree."""


class GapError(LabelError):
    """A label lacks a level, and nothing contradicts it."""


class Lineages:
    """A growing tree that labels are looked up in. Labels are folded names, with "" for a gap.

    Args:
        given: A tree that labels must agree with.
        closed: Classes that it lacks are errors, and are not added.
    """

    def __init__(self, levels: Sequence[str], speller: Speller, given: Hierarchy | None, closed: bool) -> None:
        self._levels, self._speller, self._closed = levels, speller, closed
        self._spelt: dict[Cells, Cells] = {(): ()}
        self._by_name: dict[tuple[int, str], list[Cells]] = defaultdict(list)
        self._children: dict[Cells, int] = defaultdict(int)
        self._suggestions = 0
        for path in (path for level in (given.paths if given else ()) for path in level):
            self._add(tuple(map(fold, path)), path)
        self._given = set(self._spelt)

    def resolve(self, labels: Iterable[Cells]) -> dict[Cells, Cells | LabelError]:
        """Return each label's whole path as it is spelt, or what is wrong with it."""
        results: dict[Cells, Cells | LabelError] = {}
        pending = sorted(set(labels), key=lambda label: ("" in label, label))
        while True:  # a label that was completed can complete others, or give them a second reading
            size = len(self._spelt)
            for label in pending:
                try:
                    results[label] = self._spelt[self._place(label)]
                except LabelError as error:
                    results[label] = error.with_traceback(None)
            pending = [label for label in pending if "" in label]
            if len(self._spelt) == size:
                return results

    def resolve_and_bridge(self, labels: Iterable[Cells]) -> dict[Cells, Cells | LabelError]:
        """Labels with fewer gaps are bridged first, since they may fill the others'."""
        results = self.resolve(labels)
        gaps = sorted(
            (label for label, found in results.items() if isinstance(found, GapError)),
            key=lambda label: (label.count(""), label),
        )
        results |= {label: self._bridge(label) for label in gaps}
        return results | self.resolve(label for label in gaps if isinstance(results[label], GapError))

    def _bridge(self, label: Cells) -> Cells | LabelError:
        """Place a label that has a gap which no other fills, with a placeholder under its parent for each rank.

        The top level and the genus are never bridged: epithets of different genera would become one class.
        """
        names = list(label)
        while "" in names:
            gap = names.index("")
            below = next(level for level in range(gap, len(names)) if names[level])
            found = [path for path in self._by_name.get((below, names[below]), ()) if _agree(tuple(names), path)]
            ranks = [fold_heading(level) for level in self._levels[gap:below]]
            if len(found) == 1:
                names[:below] = found[0][:below]
            elif found or not gap or "genus" in ranks or not set(ranks) <= set(RANKS):
                return GapError()
            else:
                names[gap:below] = [
                    self._speller.placeholder(at, placeholder(self._levels[at])) for at in range(gap, below)
                ]
        return self._spelt[self._grow(tuple(names), label)]

    def extend(self, labels: Iterable[Cells]) -> list[str]:
        """Add the classes that labels without a gap name, even to a closed tree. Returns the new ones."""
        known, closed, self._closed = set(self._spelt), self._closed, False
        self.resolve(label for label in labels if "" not in label and len(label) <= len(self._levels))
        self._closed = closed
        return sorted(" > ".join(spelt) for path, spelt in self._spelt.items() if path not in known)

    def has(self, name: str) -> bool:
        """Whether the tree that was given has a class of this name."""
        return any(self._given.intersection(self._by_name.get((level, name), ())) for level in range(len(self._levels)))

    def find_anywhere(self, name: str) -> Cells | LabelError:
        """Return the path of the one class, of any level, that has this name."""
        found = [path for level in range(len(self._levels)) for path in self._by_name.get((level, name), ())]
        # A branch that was carried down is one class.
        found = [path for path in found if not (path[-2:-1] == (name,) and self._children[path[:-1]] == 1)]
        if len(found) == 1:
            return self._spelt[found[0]]
        return self._ambiguous(self._speller.spell(0, name), found) if found else self._absent((name,), None)

    def _place(self, label: Cells) -> Cells:
        if label in self._spelt:
            return label
        last_gap = max((level for level, key in enumerate(label) if not key), default=-1)
        # The deepest name that the tree knows settles the gaps above it.
        for level in range(len(label) - 1, last_gap, -1) if last_gap >= 0 else ():
            found = [path for path in self._by_name.get((level, label[level]), ()) if _agree(label, path)]
            if len(found) > 1:
                raise self._ambiguous(self._speller.spell(level, label[level]), found)
            if found:
                return self._grow(found[0] + label[level + 1 :], label)
        if last_gap < 0:
            return self._grow(label, label)
        self._require_no_contradiction(label)
        if self._closed:
            raise self._absent(label, len(label) - 1)
        name = self._speller.spell(last_gap + 1, label[last_gap + 1])
        raise GapError(f"the {self._levels[last_gap]} of '{name}' is empty, and no other row gives it.")

    def _grow(self, path: Cells, label: Cells) -> Cells:
        if path not in self._spelt and self._closed:
            self._require_no_contradiction(label)
            raise self._absent(label, next(level for level in range(len(path)) if path[: level + 1] not in self._spelt))
        for depth in range(1, len(path) + 1):
            if path[:depth] not in self._spelt:
                name = self._speller.spell(depth - 1, path[depth - 1])
                self._add(path[:depth], (*self._spelt[path[: depth - 1]], name))
        return path

    def _add(self, path: Cells, spelt: Cells) -> None:
        self._spelt[path] = spelt
        self._by_name[len(path) - 1, path[-1]].append(path)
        self._children[path[:-1]] += 1

    def _require_no_contradiction(self, label: Cells) -> None:
        for level in range(len(label) - 1, -1, -1):
            known = self._by_name.get((level, label[level]), ())
            if known and not any(_agree(label, path) for path in known):
                source = "the taxonomy" if known[0] in self._given else "another row"
                raise LabelError(f"it has {self._typed(label)}, but {source} has {self._listed(known)}.")

    def _ambiguous(self, name: str, paths: Sequence[Cells]) -> LabelError:
        return LabelError(f"'{name}' could be {self._listed(paths)}. Say which.")

    def _absent(self, label: Cells, level: int | None) -> LabelError:
        name, hint = self._speller.spell(level or 0, label[level or 0]), ""
        self._suggestions += 1
        if self._suggestions <= _SUGGESTIONS:
            names = {path[-1] for path in self._spelt.values() if path and level in (None, len(path) - 1)}
            hint = f" Did you mean '{match}'?" if (match := nearest(name, names, cutoff=0.7)) else ""
        return LabelError(f"the taxonomy has no {'class' if level is None else self._levels[level]} '{name}'.{hint}")

    def _typed(self, label: Cells) -> str:
        return " > ".join(self._speller.spell(level, key) if key else "?" for level, key in enumerate(label))

    def _listed(self, paths: Sequence[Cells]) -> str:
        shown = " or ".join(" > ".join(self._spelt[path]) for path in paths[:5])
        return shown + (f" or {len(paths) - 5} more" if len(paths) > 5 else "")


def _agree(label: Cells, path: Cells) -> bool:
    return all(not key or key == other for key, other in zip(label, path, strict=False))
