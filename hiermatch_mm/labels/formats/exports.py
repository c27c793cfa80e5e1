"""Other tools' tables, described by their columns, and rewritten as plain label tables."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import zip_longest

from hiermatch_mm.errors import require
from hiermatch_mm.labels.account import GUESSED, left_out
from hiermatch_mm.labels.finding import either
from hiermatch_mm.labels.names.biology import DOUBT, genera_of, genus_and_species
from hiermatch_mm.labels.names.ranks import MAIN_RANKS, RANKS
from hiermatch_mm.labels.names.spelling import fold, fold_heading
from hiermatch_mm.labels.tables.profile import COMMON_NAME_HEADINGS
from hiermatch_mm.labels.tables.table import Row, Table, read_table

_NO_PHOTO, _NO_RANK = left_out("no photo"), left_out("a name with none of the ranks that are read")
_FIELD = re.compile(r"{([^{}]+)}")
_PLACE_IN_EPISODE = re.compile(r"(?<=\d):\d+\|\d+$")  # Timelapse's "7:2|3" is the second photo of three


@dataclass(frozen=True)
class TableFormat:
    """Headings are matched whatever their case and spacing. Only those in `marks` must be there.

    Attributes:
        photo: Templates for the photo's path, address or id, the surest first.
        group: Columns from the narrowest. A row's first filled one is its group.
        ranks: The template of a rank's column. The main ranks are the levels, unless others are asked for.
        name: A column of scientific names, which gives genus and species if there are no such columns.
        qualifier: A column that is filled where the species is in doubt.
        label: Columns that hold the label alone. If none is there, the levels are chosen from the others as usual.
        ignored: Columns that are then no levels.
        joined: A file beside it, and the column by which that fills its empty cells.
        classes: Classes outside the ranks, each with a column and the values that mean it.
        guessed: A column and its values for which the label is only a guess, and is left out.
        skipped: A column and its values for which the row is no photo.
    """

    title: str
    marks: Sequence[str]
    photo: Sequence[str]
    group: Sequence[str] = ()
    ranks: str | None = None
    name: str | None = None
    qualifier: str | None = None
    label: Sequence[str] = ()
    ignored: Sequence[str] = ()
    joined: tuple[str, str] | None = None
    classes: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    guessed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    skipped: Mapping[str, Sequence[str]] = field(default_factory=dict)


FORMATS = (
    TableFormat(
        "an export of Wildlife Insights",
        marks=("deployment_id", "image_id", "location"),
        photo=("{location}", "{image_id}", "{deployment_id}/{filename}"),
        group=("sequence_id", "deployment_id"),
        ranks="{}",
        joined=("sequences.csv", "sequence_id"),
        classes={
            "Blank": {"is_blank": ("1", "true"), "common_name": ("Blank",)},
            "Vehicle": {"common_name": ("Vehicle", "Official Vehicle", "Car", "Truck", "Motorcycle", "ATV", "Bicycle")},
        },
        guessed={"identified_by": ("Computer vision",)},
    ),
    TableFormat(
        "an export of iNaturalist",
        marks=("image_url", "scientific_name"),
        photo=("{image_url}", "{id}"),
        group=("id",),
        ranks="taxon_{}_name",
        name="scientific_name",
        skipped={"image_url": ("",)},
    ),
    TableFormat(
        "a Darwin Core archive",
        marks=("coreid", "accessURI"),
        photo=("{accessURI}", "{coreid}", "{catalogNumber}"),
        group=("coreid",),
        ranks="{}",
        name="scientificName",
        qualifier="identificationQualifier",
    ),
    TableFormat(
        "an export of Timelapse",
        marks=("File", "RelativePath"),
        photo=("{RelativePath}/{File}",),
        group=("Episode", "RelativePath"),
        label=("Species",),
        ignored=("RootFolder", "Folder", "DateTime", "DeleteFlag", "ImageQuality", "Count", "Notes"),
    ),
    TableFormat(
        "a record table of camtrapR",
        marks=("Directory", "FileName", "Species"),
        photo=("{Directory}/{FileName}",),
        group=("Station",),
        label=("Species",),
    ),
    TableFormat(
        "an export of EcoTaxa",
        marks=("object_id", "object_annotation_status"),
        photo=("{img_file_name}", "{object_id}"),
        group=("object_id",),
        label=("object_annotation_hierarchy", "object_annotation_category"),
        guessed={"object_annotation_status": ("predicted", "dubious")},
        skipped={"object_id": ("[t]",)},
    ),
)


def format_of(header: Sequence[str], image_path: str | None) -> TableFormat | None:
    """`image_path` is a user's template, such as "{site}/{file}". It applies to a table that has its columns."""
    headings = set(map(fold_heading, header))
    known = next((kind for kind in FORMATS if headings >= set(map(fold_heading, kind.marks))), None)
    if image_path and headings >= set(map(fold_heading, _FIELD.findall(image_path))):
        return replace(known or TableFormat("a table", (), ()), photo=(image_path,))
    return known


def require_template(image_path: str) -> None:
    require(_FIELD.search(image_path), "--image-path needs a column's name in braces, as in '{site}/{file}'.")


def as_plain(table: Table, kind: TableFormat, wanted: Sequence[str], group: str | None) -> Table:
    """The columns of the `wanted` levels, and of the `group`, are kept whatever the format says."""
    table = _joined(table, *kind.joined) if kind.joined else table
    photos = [fill for template in kind.photo if (fill := _filler(table, template))]
    groups = [at for heading in kind.group if (at := table.find(heading)) is not None]
    guessed, skipped = _matcher(table, kind.guessed), _matcher(table, kind.skipped)
    classes = {name: _matcher(table, values) for name, values in kind.classes.items()}
    levels, read = _levels(table, kind, wanted)
    taken = {"image", *map(fold_heading, levels), *["group"] * bool(groups)}
    fields = (name for template in kind.photo for name in _FIELD.findall(template))
    used, aside = {*map(fold_heading, (*fields, *kind.group, *kind.ignored))}, {"split", fold_heading(group or "split")}
    about = COMMON_NAME_HEADINGS if kind.ranks else ()
    kept = [
        at
        for at, heading in enumerate(map(fold_heading, table.header))
        if heading not in taken
        and (heading in {*aside, *about, *map(fold_heading, wanted)} or not (levels or heading in used))
    ]
    header = [*levels, *(table.header[at] for at in kept)]
    keys = list(map(fold_heading, header))
    top = next((keys.index(key) for key in map(fold_heading, wanted) if key in keys), 0)
    unranked = [at for name in {*about, kind.name or ""} - {""} if (at := table.find(name)) is not None]
    unranked = [at for at in unranked if fold_heading(table.header[at]) not in map(fold_heading, wanted)]
    outcomes = table.outcomes

    def rows() -> Iterator[Row]:
        for number, cells in table.rows:
            cells = cells + [""] * (len(table.header) - len(cells))
            if skipped(cells):
                outcomes[_NO_PHOTO] += bool(kind.name)
                continue
            names, is_guess = [*read(cells), *(cells[at] for at in kept)], guessed(cells)
            if (own := next((name for name, matches in classes.items() if matches(cells)), "")) or is_guess:
                names = [name * (key in aside) for name, key in zip(names, keys, strict=True)]
                outcomes[GUESSED], names[top] = outcomes[GUESSED] + is_guess, own * (not is_guess)
            elif levels and not any(map(str.strip, names[: len(levels)])):
                outcomes[_NO_RANK] += any(cells[at].strip() for at in unranked)
            first = next((f"{at} {_PLACE_IN_EPISODE.sub('', cells[at])}" for at in groups if cells[at].strip()), "")
            yield number, [either(*(fill(cells) for fill in photos)), *names, *[first] * bool(groups)]

    return Table(table.path, ["image", *header, *["group"] * bool(groups)], rows(), outcomes=outcomes)


def _joined(table: Table, name: str, key: str) -> Table:
    """A row is repeated for each of its rows in the other file, as when a sequence has two species."""
    if (own := table.find(key)) is None or not (path := table.path.with_name(name)).is_file():
        return table
    other = read_table(path, lambda cells: fold_heading(key) in map(fold_heading, cells), f"a column named {key}")
    header = [*table.header, *(heading for heading in other.header if table.find(heading) is None)]
    places, matches = list(map(other.find, header)), dict[str, list[list[str]]]()
    for _, cells in other.rows:
        placed = [cells[at] if at is not None and at < len(cells) else "" for at in places]
        matches.setdefault(placed[own], []).append(placed)
    rows = (
        (number, [first or second for first, second in zip_longest(cells, more, fillvalue="")])
        for number, cells in table.rows
        for more in matches.get("".join(cells[own : own + 1]) or "\n", [[]])
    )
    return Table(table.path, header, rows)


def _levels(
    table: Table, kind: TableFormat, wanted: Sequence[str]
) -> tuple[list[str], Callable[[list[str]], list[str]]]:
    """Return the label columns that the format gives, and what reads them from a row."""
    asked = set(map(fold_heading, wanted))
    ranks = [rank for rank in RANKS if rank in MAIN_RANKS or rank in asked] if kind.ranks else []
    columns = {rank: at for rank in ranks if (at := table.find(str(kind.ranks).format(rank))) is not None}
    if kind.name and (name := table.find(kind.name)) is not None:
        levels = [rank for rank in ranks if rank in columns or rank in ("genus", "species")]
        return levels, _with_name(table, kind, levels, columns, name)
    for heading, label in [(heading, at) for heading in kind.label if (at := table.find(heading)) is not None][:1]:
        if heading != "Species":
            columns = {} if asked & set(map(fold_heading, kind.label)) else {"label": label}
        elif not any(fold_heading(other) in RANKS for at, other in enumerate(table.header) if at != label):
            columns = {"species": label}
    require(columns or not kind.ranks, f"{table.path} has no column of taxa.")
    return list(columns), lambda cells: [cells[at] for at in columns.values()]


def _with_name(
    table: Table, kind: TableFormat, levels: list[str], columns: dict[str, int], name: int
) -> Callable[[list[str]], list[str]]:
    """The scientific name fills in a species or a genus that its own column lacks."""
    table.rows = iter(rows := list(table.rows))
    genera = genera_of(cells[name].strip() for _, cells in rows if name < len(cells))
    split = cache(lambda name, rank: genus_and_species(name.strip(), rank.strip(), genera))
    rank, qualifier = table.find("taxonRank"), table.find(kind.qualifier) if kind.qualifier else None

    def read(cells: list[str]) -> list[str]:
        found = {level: cells[at].strip() for level, at in columns.items()}
        genus, species = split(cells[name], "" if rank is None else cells[rank])
        if not found.get("genus") and (species or "genus" not in columns):
            found["genus"] = genus
        found["species"] = found.get("species") or species
        if qualifier is not None and DOUBT.search(cells[qualifier]):
            found |= dict.fromkeys(levels[levels.index("species") :], "")
        return [found.get(level, "") for level in levels]

    return read


def _filler(table: Table, template: str) -> Callable[[list[str]], str] | None:
    columns = {name: at for name in _FIELD.findall(template) if (at := table.find(name)) is not None}
    if len(columns) < len(set(_FIELD.findall(template))):
        return None

    def fill(cells: list[str]) -> str:
        values = [cells[at].strip() for at in columns.values()]
        path = _FIELD.sub(lambda found: cells[columns[found[1]]].strip(), template)
        return (path if values[0] else path.lstrip("/")) if values[-1] else ""  # a photo may lie in no folder

    return fill


def _matcher(table: Table, values: Mapping[str, Sequence[str]]) -> Callable[[list[str]], bool]:
    tests = [
        (at, set(map(fold, words))) for heading, words in values.items() if (at := table.find(heading)) is not None
    ]
    return lambda cells: any(fold(cells[at]) in words for at, words in tests)
