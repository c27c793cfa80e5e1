"""A user's table of old names and new ones, for synonyms and merges."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from hiermatch_mm.errors import require
from hiermatch_mm.labels.names import fold, fold_heading, tidy
from hiermatch_mm.labels.table import read_table
from hiermatch_mm.structures import Hierarchy

_HEADINGS = (("old", "new"), ("from", "to"), ("oldname", "newname"), ("synonym", "accepted"))


def read_renames(path: Path) -> dict[str, str]:
    """Map each folded old name to its last new one, since a new name may have been replaced in turn."""
    table = read_table(path, lambda cells: _columns(cells) is not None, "the columns old and new")
    old, new = _columns(table.header) or (0, 1)
    found: dict[str, tuple[int, str]] = {}
    for number, cells in table.rows:
        before, after = (tidy(cells[at]) if at < len(cells) else "" for at in (old, new))
        require(before and after, f"{path}, row {number}: it needs an old name and a new one.")
        first, other = found.setdefault(fold(before), (number, after))
        require(fold(other) == fold(after), f"{path}, row {number}: '{before}' becomes '{other}' in row {first}.")
    renames = {}
    for key, (number, name) in found.items():
        seen = {key}
        while (step := fold(name)) in found and fold(found[step][1]) != step:
            require(step not in seen, f"{path}, row {number}: these names lead back to '{name}'.")
            seen.add(step)
            name = found[step][1]
        renames[key] = name
    return renames


def heirs_of(hierarchy: Hierarchy, renames: Mapping[str, str]) -> dict[int, int]:
    """Map each finest class that is renamed, or lies under one that is, to the class that it has become."""
    paths = [tuple(map(fold, path)) for path in hierarchy.paths[-1]]
    by_path, by_name = {path: at for at, path in enumerate(paths)}, defaultdict(set)
    for at, path in enumerate(hierarchy.paths[-1]):
        for name in (path[-1], " ".join(path[-2:])):  # a species may be an epithet under its genus
            by_name[fold(name)].add(at)
    heirs = {}
    for at, path in enumerate(hierarchy.paths[-1]):
        new_name = renames.get(fold(" ".join(path[-2:]))) or renames.get(fold(path[-1]))
        named = by_name[fold(new_name)] if new_name else set()
        in_place = by_path.get(tuple(fold(renames.get(name, name)) for name in paths[at]), at)
        if (heir := named.copy().pop() if in_place == at and len(named) == 1 else in_place) != at:
            heirs[at] = heir
    return heirs


def _columns(cells: list[str]) -> tuple[int, int] | None:
    headings = list(map(fold_heading, cells))
    return next(
        ((headings.index(old), headings.index(new)) for old, new in _HEADINGS if {old, new} <= {*headings}), None
    )
