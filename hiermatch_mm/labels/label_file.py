"""Label files and taxonomy files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

from hiermatch_mm.errors import HierMatchError, did_you_mean, require
from hiermatch_mm.labels.cells import padded, without_formula_errors
from hiermatch_mm.labels.columns import (
    COMMON_NAME_HEADINGS,
    LABEL_HEADINGS,
    RANKS,
    choose_levels,
    is_upper_level,
    named_columns,
)
from hiermatch_mm.labels.decision_table import read_decision_table
from hiermatch_mm.labels.decisions import HEADINGS
from hiermatch_mm.labels.names import Speller, fold, fold_heading, tidy
from hiermatch_mm.labels.records import PART_NAMES, Cells, Problems, Record, Records
from hiermatch_mm.labels.table import Frame, Table, read_table
from hiermatch_mm.labels.table_formats import as_plain, format_of
from hiermatch_mm.labels.text_lists import read_path_list
from hiermatch_mm.structures import Description

IMAGE_HEADINGS = (
    *("image", "imagepath", "imgpath", "filepath", "path", "relativepath", "imagefile", "imagefilename"),
    *("filename", "file", "imagename", "img", "photo", "picture", "images"),
)
_ABOUT_HEADINGS = (COMMON_NAME_HEADINGS, ("description",))
_CLASS_HEADINGS = (*RANKS, *LABEL_HEADINGS, "name", "classes", "classname", "category", "product")
_SUGGESTION_HEADINGS = ("ask_about", "candidates")
_PATH_PART = re.compile(r">(?:\s*>(?=[\d=]))?(?:</?[A-Za-z]\w*>|[^>])*")  # those of ">5 mm" and <b> are text
_SAMPLE = 20_000


@dataclass(frozen=True)
class Reading:
    """How to read a table.

    Attributes:
        tree_levels: The levels of a tree that is already known.
        image_path: A template that builds a photo's path from columns.
        class_names: By their numbers, in the annotation lists so far.
    """

    levels: Sequence[str] | None
    tree_levels: Sequence[str] | None
    group: str | None
    image_path: str | None
    speller: Speller
    problems: Problems
    class_names: dict[str, str]


def read_label_file(source: Path | Frame | Table, reading: Reading) -> Records:
    """Read a table of images."""
    levels, tree_levels, group = reading.levels, reading.tree_levels, reading.group
    speller, problems = reading.speller, reading.problems

    def is_header(cells: list[str]) -> bool:
        return any(fold_heading(cell) in IMAGE_HEADINGS for cell in cells) or bool(format_of(cells, reading.image_path))

    wanted = "a column named image, path or filename. To build the path from other columns, give --image-path"
    table = _with_species(source if isinstance(source, Table) else read_table(source, is_header, wanted))
    if _all_or_none(table, ("image", *HEADINGS)):
        return read_decision_table(table, tree_levels or levels, speller, problems)
    advice = _all_or_none(table, _SUGGESTION_HEADINGS)
    if kind := None if advice else format_of(table.header, reading.image_path):
        table = as_plain(table, kind, levels or tree_levels or (), group, problems.notices)
    if (kind and kind.group) or isinstance(source, Table):  # then it is no level, even if the classes nest in it
        group = group or "group"
    path, table.has_images = table.path, True
    image_columns = [column for heading in IMAGE_HEADINGS if (column := table.find(heading)) is not None]
    image, split = image_columns[0], table.find("split")
    rows = padded(table, problems)
    rows = _with_arrows(table, rows)
    ours = (*advice, table.find("thumbnail") if advice else None)
    others = [at for at in range(len(table.header)) if at not in (*image_columns, split, *ours)]
    grouping = _group_column(table, rows, others, group, levels or tree_levels, speller)
    others = [at for at in others if at != grouping]
    columns, names = _choose(table, rows, others, levels, tree_levels, speller, problems)
    if advice and table.find("thumbnail") is not None:  # a workbook from `suggest`, with its one column of paths
        columns, names = [table.find("label")], None
    rows = without_formula_errors(table, rows, [image, split, grouping, *columns], speller, problems)
    _require_whole_species(table, rows, columns, speller)
    unused = [
        table.header[at]
        for at in others
        if at not in columns and fold_heading(table.header[at]) in RANKS[: RANKS.index("species") + 1]
    ]

    def records() -> Iterator[Record]:
        parts = {"": ""}
        for number, cells in rows:
            part = "" if split is None else cells[split]
            if part not in parts and (key := fold(part)) in (*PART_NAMES, ""):
                parts[part] = PART_NAMES.get(key, "")
            labels = _labels(cells, columns, names)
            if part not in parts:
                problems.errors.append(f"{path}, row {number}: the split '{part}' is not train, val or test.")
            elif name := cells[image].strip(" ") if kind or isinstance(source, Table) else cells[image].strip():
                yield number, name, labels, parts[part]
            elif "".join(labels).strip():
                problems.errors.append(f"{path}, row {number}: it has labels but no image.")

    found = Records(path, records(), names, any_level=names is None, unused_ranks=unused if names else [])
    found.suggested = bool(advice)
    unread = (at for at in map(table.find, COMMON_NAME_HEADINGS) if at is not None and at not in columns)
    if (common := next(unread, None)) is not None:
        found.descriptions = _descriptions(rows, columns, names, [common], speller)
    if grouping is not None:
        found.groups = {number: cells[grouping] for number, cells in rows}
    return found


def read_taxonomy(source: Path | Frame, levels: Sequence[str] | None, speller: Speller, problems: Problems) -> Records:
    """Read a table with one row per class: a column per level or one of paths, and perhaps words about each."""
    if isinstance(source, Path) and (listed := read_path_list(source)):
        return listed
    table = _with_species(read_table(source, None, "the names of the levels"))
    rows = _with_arrows(table, padded(table, problems))
    about = [next((at for at in map(table.find, headings) if at is not None), None) for headings in _ABOUT_HEADINGS]
    others = [at for at in range(len(table.header)) if at not in about] or range(len(table.header))
    columns, names = _choose(table, rows, others, levels, None, speller, problems)
    rows = without_formula_errors(table, rows, [*columns, *about], speller, problems)
    if len(table.header) == 1 and not levels and fold_heading(table.header[0]) not in _CLASS_HEADINGS:
        problems.notices.append(
            f"{table.path}: its first row, '{table.header[0]}', is read as the heading, not a class."
        )
    records = Records(table.path, [(number, "", _labels(cells, columns, names), "") for number, cells in rows], names)
    records.descriptions = _descriptions(rows, columns, names, about, speller)
    return records


def _descriptions(
    rows: list[tuple[int, Cells]],
    columns: list[int | None],
    names: list[str] | None,
    about: Sequence[int | None],
    speller: Speller,
) -> dict[Cells, Description]:
    """Return the first words about each label. `about` are the columns of a common name, and perhaps a description."""
    found: dict[Cells, Description] = {}
    for _, cells in rows:
        if (label := _labels(cells, columns, names)) not in found:
            words = ["" if at is None or speller.is_unknown(fold(cells[at])) else tidy(cells[at]) for at in about]
            found |= {label: Description(*words)} if any(words) else {}
    return found


def _all_or_none(table: Table, headings: Sequence[str]) -> list[int]:
    found = [at for at in map(table.find, headings) if at is not None]
    return found if len(found) == len(headings) else []


def _with_species(table: Table) -> Table:
    """Darwin Core's specificEpithet is the species, in a table that has no other."""
    if (epithet := table.find("specificEpithet")) is not None and table.find("species") is None:
        table.header[epithet] = "species"
    return table


def _with_arrows(table: Table, rows: list[tuple[int, Cells]]) -> list[tuple[int, Cells]]:
    """A label column whose paths are written "A|B" is read as "A>B"."""
    at = next((at for at, heading in enumerate(table.header) if fold_heading(heading) in LABEL_HEADINGS), None)
    names = set() if at is None else {cells[at] for _, cells in rows} - {""}
    if at is None or any(">" in name for name in names) or 2 * sum("|" in name for name in names) <= len(names):
        return rows
    return [(number, (*cells[:at], cells[at].replace("|", ">"), *cells[at + 1 :])) for number, cells in rows]


def _group_column(
    table: Table,
    rows: list[tuple[int, Cells]],
    others: Sequence[int],
    name: str | None,
    levels: Sequence[str] | None,
    speller: Speller,
) -> int | None:
    """A column named "group" groups photos, unless it is plainly a level, as in "group, species"."""
    column = table.find(name or "group")
    if name is not None or column is None:
        return column
    if levels:
        return None if "group" in map(fold_heading, levels) else column
    sample = [cells for _, cells in rows[:: len(rows) // _SAMPLE + 1]]
    return None if is_upper_level(table, others, column, sample, speller) else column


def _choose(
    table: Table,
    rows: list[tuple[int, Cells]],
    others: Sequence[int],
    levels: Sequence[str] | None,
    tree_levels: Sequence[str] | None,
    speller: Speller,
    problems: Problems,
) -> tuple[list[int | None], list[str] | None]:
    """Return each level's column and name, or one column and None if that holds paths or bare names."""
    if fold_heading(table.header[0]) in ("", "unnamed:0") and all(cells[0].isdecimal() for _, cells in rows[:100]):
        others = [at for at in others if at]  # row numbers, as pandas and R write them
    if levels and tree_levels:
        for name in levels:
            is_known = table.find(name) is not None or fold_heading(name) in map(fold_heading, tree_levels)
            require(is_known, f"{table.path} has no column '{name}'. {did_you_mean(name, table.header)}")
    wanted = levels or tree_levels or ()
    found = [table.find(name) for name in wanted]
    label = next((at for at in others if fold_heading(table.header[at]) in LABEL_HEADINGS), None)
    columns: list[int | None]
    if label is not None and not levels and _says_most(table, rows, label, found):
        columns, names = [label], [table.header[label]]
    elif any(at is not None for at in found):
        # A known tree can fill in the levels that a file leaves out.
        columns = found if tree_levels else list(named_columns(table, wanted))
        names = [name if at is None else table.header[at] for name, at in zip(wanted, columns, strict=True)]
    else:
        is_bare = not any(cells[at].strip() for _, cells in rows for at in others)  # a list of images alone
        if is_bare and tree_levels:
            return [None] * len(tree_levels), list(tree_levels)
        if is_bare and table.has_images and not any(fold_heading(table.header[at]) in RANKS for at in others):
            return [None], None
        if wanted and label is not None:
            columns = [label]
        elif levels and len(others) > 1:
            columns = list(named_columns(table, levels))
        else:
            labels_in = itemgetter(*others, *others) if others else lambda cells: ()  # twice, to always get a tuple
            labelled = [cells for _, cells in rows if any(labels_in(cells))]
            columns = list(choose_levels(table, others, labelled[:: len(labelled) // _SAMPLE + 1], speller))
        names = [table.header[at] for at in columns if at is not None]

    if ignored := [table.header[at] for at in others if at not in columns and table.header[at]]:
        problems.notices.append(f"{table.path}: these columns are not levels: {', '.join(ignored)}.")
    if len(columns) == 1 and (only := columns[0]) is not None:
        is_named = only in found or not wanted
        if (
            not is_named
            or (only == label and any(">" in cells[only] for _, cells in rows))
            or _mostly_paths(rows, only)
        ):
            return columns, None
    return columns, names


def _says_most(table: Table, rows: list[tuple[int, Cells]], label: int, found: list[int | None]) -> bool:
    """Whether the `label` column alone is to be read, given the columns of a known tree's levels."""
    if found:
        return label not in found and found[-1] is None
    return sum(fold_heading(heading) in RANKS for heading in table.header) < 2 and _mostly_paths(rows, label)


def _mostly_paths(rows: list[tuple[int, Cells]], column: int) -> bool:
    """Outside a `label` column, a ">" in the odd name such as ">5 mm" is only text."""
    names = {cells[column] for _, cells in rows} - {""}
    return 2 * sum(">" in name.strip()[1:-1] for name in names) > len(names)


def _require_whole_species(
    table: Table, rows: list[tuple[int, Cells]], columns: list[int | None], speller: Speller
) -> None:
    """A species column often holds only the epithet, which unrelated species share."""
    ranks = {fold_heading(heading): at for at, heading in enumerate(table.header)}
    genus, species = ranks.get("genus"), ranks.get("species")
    if genus is None or species is None or genus in columns or species not in columns:
        return
    first: dict[Cells, tuple[int, str]] = {}
    for number, cells in rows:
        if all(fold(cells[at]) and not speller.lacks_name(cells[at]) for at in (genus, species)):
            label = tuple(fold(cells[at]) for at in columns if at is not None)
            earlier, other = first.setdefault(label, (number, cells[genus]))
            if fold(other) != fold(cells[genus]):
                raise HierMatchError(
                    f"{table.path}, row {number}: '{cells[species]}' is a species of {cells[genus]} here and of "
                    f"{other} in row {earlier}. Without {table.header[genus]} as a level they would be one class."
                )


def _labels(cells: Cells, columns: list[int | None], names: list[str] | None) -> Cells:
    labels = tuple(["" if at is None else cells[at] for at in columns])
    if names:
        return labels
    return tuple(part[1:] for part in _PATH_PART.findall(">" + labels[0]))
