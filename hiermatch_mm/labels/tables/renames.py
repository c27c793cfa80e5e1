"""A user's table of old names and new ones, for synonyms and merges."""

from pathlib import Path

from hiermatch_mm.errors import require
from hiermatch_mm.labels.names.spelling import fold, fold_heading, tidy
from hiermatch_mm.labels.tables.table import read_table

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


def _columns(cells: list[str]) -> tuple[int, int] | None:
    headings = list(map(fold_heading, cells))
    return next(
        ((headings.index(old), headings.index(new)) for old, new in _HEADINGS if {old, new} <= {*headings}), None
    )
