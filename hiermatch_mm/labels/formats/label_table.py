"""A table with a row for each photo: the user's own, or another tool's export."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from hiermatch_mm.errors import AmbiguousError, HierMatchError
from hiermatch_mm.labels.formats.decision_table import is_decision_table, read_decision_table
from hiermatch_mm.labels.formats.exports import as_plain, format_of
from hiermatch_mm.labels.formats.source import Reading, Source
from hiermatch_mm.labels.locate import SUFFIXES, suffix_of
from hiermatch_mm.labels.names.ranks import RANKS
from hiermatch_mm.labels.names.spelling import fold, fold_heading
from hiermatch_mm.labels.records import PART_NAMES, Box, Cells, Record, Records, read_limited
from hiermatch_mm.labels.tables.cells import padded, without_formula_errors
from hiermatch_mm.labels.tables.columns import is_upper_level
from hiermatch_mm.labels.tables.layout import (
    Layout,
    Rows,
    describe_unread,
    find_layout,
    profiles,
    require_whole_species,
    with_arrows,
    with_qualifiers,
    with_species,
)
from hiermatch_mm.labels.tables.profile import BURST_HEADINGS, COMMON_NAME_HEADINGS, SITE_HEADINGS, Column
from hiermatch_mm.labels.tables.several import further_columns, one_hot, splitter, with_flags
from hiermatch_mm.labels.tables.table import Table, decode, read_table

IMAGE_HEADINGS = (
    *("image", "imagepath", "imgpath", "filepath", "path", "relativepath", "imagefile", "imagefilename"),
    *("filename", "file", "imagename", "img", "photo", "picture", "images"),
)
SUGGESTION_HEADINGS = ("ask_about", "candidates")
BOX_HEADINGS = (("xmin", "ymin", "xmax", "ymax"), ("bboxX", "bboxY", "bboxWidth", "bboxHeight"))


def open_table(source: Source) -> Table:
    def is_header(cells: list[str]) -> bool:
        has_image = any(fold_heading(cell) in IMAGE_HEADINGS for cell in cells)
        return has_image or bool(format_of(cells, source.reading.image_path))

    wanted = "a column named image, path or filename. To build the path from other columns, give --image-path"
    if source.suffix != ".jsonl":
        try:
            return read_table(source.given, is_header, wanted)
        except HierMatchError as error:
            if ways := _columns_of_photos(source) if wanted in str(error) else {}:
                raise AmbiguousError(f"{source.path} has no column named image, path or filename.", ways) from error
            raise
    if not is_header((table := _json_lines(source.path)).header):
        raise HierMatchError(f"{source.path} has no field named file_name or image.")
    return table


def read_label_file(source: Source) -> Records:
    table = open_table(source)
    return (read_decision_table if is_decision_table(table.header) else read_export)(table, source.reading)


def read_export(table: Table, reading: Reading) -> Records:
    """Read it as the export whose headings it has, or else as the user's own."""
    table = with_species(table)
    if not _all_or_none(table, SUGGESTION_HEADINGS) and (kind := format_of(table.header, reading.image_path)):
        plain = as_plain(table, kind, reading.levels or reading.tree_levels or (), reading.group)
        records = read_rows(plain, reading, is_grouped=bool(kind.group))
        records.format = kind.title
        return records
    return read_rows(table, reading, is_typed=True)


def read_rows(table: Table, reading: Reading, is_typed: bool = False, is_grouped: bool = False) -> Records:
    """Read a table that has a column of images.

    Args:
        is_typed: It is the user's own, and was not made from an export.
        is_grouped: Its column "group" is no level, even if the classes nest in it.
    """
    speller, problems, table.has_images = reading.speller, reading.problems, True
    image_columns = [at for at in map(table.find, IMAGE_HEADINGS) if at is not None]
    image, split, advice = image_columns[0], table.find("split"), _all_or_none(table, SUGGESTION_HEADINGS)
    thumbnail, further = table.find("thumbnail") if advice else None, further_columns(table)
    corners, by_size = (_all_or_none(table, headings) for headings in BOX_HEADINGS)
    rows = with_qualifiers(table, with_arrows(table, padded(table, problems)))
    split = _split_column(table, rows) if split is None else split
    taken = (*image_columns, split, *advice, thumbnail, *further, *corners, *by_size)
    others = [column for column in profiles(table, rows, speller) if column.at not in taken]
    grouping = _group_column(table, others, reading.group or "group" * is_grouped, reading)
    others = [column for column in others if column.at != grouping]

    labels_of = None if reading.levels else one_hot(table, others)
    if labels_of or thumbnail is not None:  # a workbook from `suggest` has one column of paths
        layout = Layout([table.find("label")], None)
    else:
        wanted = set(map(fold_heading, reading.levels or reading.tree_levels or ()))
        has_ranks = is_grouped and any(
            column.is_rank for column in others
        )  # then an export's common names are no level
        aside = set(COMMON_NAME_HEADINGS) - wanted if has_ranks else set()
        others = [column for column in others if column.key not in aside]
        layout = find_layout(table, others, reading.levels, reading.tree_levels)
        if grouping is None:
            grouping = _burst_column(table, others, layout, reading)
        problems.notices += describe_unread(table, [column for column in others if column.at != grouping], layout)
        labels_of = with_flags(splitter(layout, rows, further), layout, others)
    rows = without_formula_errors(table, rows, [image, split, grouping, *layout.columns], speller, problems)
    require_whole_species(table, rows, layout.columns, speller)

    def records() -> Iterator[Record]:
        parts, position = {"": ""}, 0
        for number, cells in rows:
            part = "" if split is None else cells[split]
            if part not in parts and (key := fold(part)) in (*PART_NAMES, ""):
                parts[part] = PART_NAMES.get(key, "")
            labels = labels_of(cells) if labels_of else [layout.label(cells)]
            if part not in parts:
                problems.errors.append(f"{table.path}, row {number}: the split '{part}' is not train, val or test.")
            elif name := cells[image].strip(None if is_typed else " "):
                if (corners or by_size) and (box := _box(cells, corners, by_size)):
                    found.boxes[position] = box
                for label in labels:
                    position += 1
                    yield number, name, label, parts[part]
            elif "".join(labels[0]).strip():
                problems.errors.append(f"{table.path}, row {number}: it has labels but no image.")

    found = Records(table.path, records(), layout.names, any_level=layout.names is None, outcomes=table.outcomes)
    unread = [column for column in others if column.at not in layout.columns]
    down_to_species = RANKS[: RANKS.index("species") + 1] if layout.names else ()
    found.unused_ranks = [column.heading for column in unread if column.key in down_to_species]
    found.suggested = bool(advice)
    found.column_of_paths = not layout.names and layout.columns == list(map(table.find, reading.levels or ()))
    if common := [at for at in map(table.find, COMMON_NAME_HEADINGS) if at not in (None, *layout.columns)]:
        found.descriptions = layout.descriptions(rows, common[:1], speller)
    if grouping is not None:
        found.groups = {number: cells[grouping] for number, cells in rows}
    return found


def _columns_of_photos(source: Source) -> dict[str, list[str]]:
    """Return the flags that take the photos from each column whose first cell is a photo's name."""
    table = read_table(source.given, None, "headings")
    return {
        f"With the photos in {heading}": ["--image-path", f"{{{heading}}}"]
        for _, cells in islice(table.rows, 1)
        for heading, cell in zip(table.header, cells, strict=False)
        if suffix_of(cell.strip().partition("?")[0]) in SUFFIXES
    }


def _split_column(table: Table, rows: Rows) -> int | None:
    """Whatever its heading, a column that holds "train" and other splits and nothing else is that of the splits."""
    for at in range(len(table.header)):
        if all(fold(cells[at]) in PART_NAMES or not cells[at] for _, cells in rows):
            names = {fold(cells[at]) for _, cells in rows}
            if {"train", "training"} & names and {PART_NAMES.get(name) for name in names} & {"val", "test"}:
                return at
    return None


def _json_lines(path: Path) -> Table:
    entries: dict[int, dict[str, object]] = {}
    for number, line in enumerate(decode(path, read_limited(path)).split("\n"), start=1):
        try:
            entries |= {number: dict(json.loads(line))} if line.strip() else {}
        except (ValueError, TypeError, RecursionError) as error:
            raise HierMatchError(f"{path}, line {number} is not a JSON object: {error}.") from error
    header = sorted({key for entry in entries.values() for key in entry})
    for number, entry in entries.items():
        for key in (key for key, value in entry.items() if isinstance(value, list | dict)):
            raise HierMatchError(f"{path}, line {number}: '{key}' has several values. Write a line for each label.")
    rows = (
        (at, ["" if entry.get(key) is None else str(entry[key]) for key in header]) for at, entry in entries.items()
    )
    return Table(path, header, rows)


def _all_or_none(table: Table, headings: Sequence[str]) -> list[int]:
    found = [at for at in map(table.find, headings) if at is not None]
    return found if len(found) == len(headings) else []


def _box(cells: Cells, corners: Sequence[int], by_size: Sequence[int]) -> Box | None:
    try:
        left, top, third, fourth = (float(cells[at]) for at in corners or by_size)
    except ValueError:
        return None
    return Box(left, top, third, fourth) if corners else Box.of_size(left, top, third, fourth, is_relative=True)


def _group_column(table: Table, others: Sequence[Column], name: str, reading: Reading) -> int | None:
    """A column named "group" groups photos, unless it is plainly a level, as in "group, species"."""
    at = table.find(name or "group")
    if name or at is None:
        return at
    if levels := reading.levels or reading.tree_levels:
        return None if "group" in map(fold_heading, levels) else at
    (column,), rest = ([column for column in others if (column.at == at) == is_it] for is_it in (True, False))
    return None if is_upper_level(column, rest) else at


def _burst_column(table: Table, others: Sequence[Column], layout: Layout, reading: Reading) -> int | None:
    """Return a column whose heading and values both speak of bursts. Other likely groups are offered."""
    unread = sorted((column for column in others if column.at not in layout.columns), key=lambda column: column.key)
    finest = [column for column in others if column.at == layout.columns[-1]]
    for column in unread if not reading.group else ():
        if BURST_HEADINGS.fullmatch(column.key) and finest and len(column.counts) > 1 and column.nests_in(finest[0]):
            reading.problems.notices.append(f"{table.path}: photos of one {column.heading} are held out together.")
            return column.at
    for column in unread if not reading.group else ():
        if BURST_HEADINGS.fullmatch(column.key) or SITE_HEADINGS.fullmatch(column.key):
            advice = f"To hold out the photos of one {column.heading} together, name that column with --group."
            reading.problems.notices.append(f"{table.path}: {advice}")
    return None
