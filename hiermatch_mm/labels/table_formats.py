"""Other tools' tables, described by their columns, and rewritten as plain label tables."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from hiermatch_mm.errors import HierMatchError, did_you_mean, require
from hiermatch_mm.labels.biology import genus_and_species
from hiermatch_mm.labels.columns import MAIN_RANKS, RANKS
from hiermatch_mm.labels.finding import either
from hiermatch_mm.labels.names import fold, fold_heading
from hiermatch_mm.labels.table import Row, Table

_FIELD = re.compile(r"{([^{}]+)}")


@dataclass(frozen=True)
class TableFormat:
    """Headings are matched whatever their case and spacing. Only those in `marks` must be there.

    Attributes:
        photo: Templates for the photo's path, address or id, the surest first.
        group: Columns from the narrowest. A row's first filled one is its group.
        ranks: The template of a rank's column. The main ranks are the levels, unless others are asked for.
        name: A column of scientific names, which gives genus and species if there are no such columns.
        label: A column that holds the label alone, and otherwise the other columns are chosen from as usual.
        blank: A column and its values for which the class is "Blank".
        guessed: A column and its values for which the label is only a guess, and is left out.
        skipped: A column and its values for which the row is no photo.
    """

    marks: Sequence[str]
    photo: Sequence[str]
    group: Sequence[str] = ()
    ranks: str | None = None
    name: str | None = None
    label: str | None = None
    blank: Mapping[str, Sequence[str]] = field(default_factory=dict)
    guessed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    skipped: Mapping[str, Sequence[str]] = field(default_factory=dict)


FORMATS = {
    "Wildlife Insights": TableFormat(
        marks=("deployment_id", "image_id", "location", "genus"),
        photo=("{location}", "{image_id}", "{deployment_id}/{filename}"),
        group=("sequence_id", "deployment_id"),
        ranks="{}",
        blank={"is_blank": ("1", "true"), "common_name": ("Blank",)},
        guessed={"identified_by": ("Computer vision",)},
    ),
    "iNaturalist": TableFormat(
        marks=("id", "image_url", "scientific_name"),
        photo=("{image_url}", "{id}"),
        group=("id",),
        ranks="taxon_{}_name",
        name="scientific_name",
        skipped={"image_url": ("",)},
    ),
    "Darwin Core": TableFormat(
        marks=("coreid", "accessURI"),
        photo=("{accessURI}", "{coreid}", "{catalogNumber}"),
        group=("coreid",),
        ranks="{}",
        name="scientificName",
    ),
    "Timelapse": TableFormat(
        marks=("File", "RelativePath"), photo=("{RelativePath}/{File}",), group=("RelativePath",), label="Species"
    ),
    "camtrapR": TableFormat(
        marks=("Directory", "FileName", "Species"),
        photo=("{Directory}/{FileName}",),
        group=("Station",),
        label="Species",
    ),
    "EcoTaxa": TableFormat(
        marks=("object_id", "object_annotation_status"),
        photo=("{img_file_name}", "{object_id}"),
        group=("object_id",),
        label="object_annotation_hierarchy",
        guessed={"object_annotation_status": ("predicted", "dubious")},
        skipped={"object_id": ("[t]",)},
    ),
}


def format_of(header: Sequence[str], image_path: str | None) -> TableFormat | None:
    """`image_path` is a user's template, such as "{site}/{file}". It applies to a table that has its columns."""
    headings = set(map(fold_heading, header))
    own = [TableFormat(_FIELD.findall(image_path), (image_path,))] if image_path else []
    return next((kind for kind in (*own, *FORMATS.values()) if headings >= set(map(fold_heading, kind.marks))), None)


def require_template(image_path: str) -> None:
    require(_FIELD.search(image_path), "--image-path needs a column's name in braces, as in '{site}/{file}'.")


def as_plain(table: Table, kind: TableFormat, wanted: Sequence[str], notices: list[str]) -> Table:
    """`wanted` are the levels and the group column that are asked for, which are kept whatever the format says."""
    photos = [fill for template in kind.photo if (fill := _filler(table, template))]
    groups = [at for heading in kind.group if (at := table.find(heading)) is not None]
    blank, guessed, skipped = (_matcher(table, values) for values in (kind.blank, kind.guessed, kind.skipped))
    levels, read = _levels(table, kind, wanted)
    taken = {"image", *map(fold_heading, levels), *["group"] * bool(groups)}
    used = {fold_heading(name) for template in kind.photo for name in _FIELD.findall(template)}
    asked = {"split", *map(fold_heading, wanted)}
    kept = [
        at
        for at, heading in enumerate(map(fold_heading, table.header))
        if heading not in taken and (heading in asked or not (levels or heading in used))
    ]

    def rows() -> Iterator[Row]:
        guesses = 0
        for number, cells in table.rows:
            cells = cells + [""] * (len(table.header) - len(cells))
            if skipped(cells):
                continue
            names = ["Blank", *[""] * (len(levels) - 1)] if blank(cells) else read(cells)
            if guessed(cells):
                guesses, names = guesses + 1, [""] * len(levels)
            group = [next((f"{at} {cells[at]}" for at in groups if cells[at].strip()), "")] if groups else []
            yield number, [either(*(fill(cells) for fill in photos)), *names, *group, *(cells[at] for at in kept)]
        if guesses:
            notices.append(f"{table.path}: {guesses:,} labels are marked as guesses, so those photos are unlabelled.")

    return Table(table.path, ["image", *levels, *["group"] * bool(groups), *(table.header[at] for at in kept)], rows())


def _levels(
    table: Table, kind: TableFormat, wanted: Sequence[str]
) -> tuple[list[str], Callable[[list[str]], list[str]]]:
    """Return the label columns that the format gives, and what reads them from a row."""
    asked = set(map(fold_heading, wanted))
    ranks = [rank for rank in RANKS if rank in MAIN_RANKS or rank in asked] if kind.ranks else []
    columns = {rank: at for rank in ranks if (at := table.find(str(kind.ranks).format(rank))) is not None}
    name = table.find(kind.name) if kind.name else None
    if name is not None and not {"genus", "species"} <= columns.keys():
        above, rank = (
            {key: at for key, at in columns.items() if key not in ("genus", "species")},
            table.find("taxonRank"),
        )
        return [*above, "genus", "species"], lambda cells: [
            *(cells[at] for at in above.values()),
            *genus_and_species(cells[name].strip(), "" if rank is None else cells[rank].strip()),
        ]
    if kind.label and (label := table.find(kind.label)) is not None:
        if kind.label != "Species":
            columns = {"label": label}
        elif not any(fold_heading(heading) in RANKS for at, heading in enumerate(table.header) if at != label):
            columns = {"species": label}
    elif kind.label and kind.guessed:
        raise HierMatchError(f"{table.path} has no column {kind.label}. {did_you_mean(kind.label, table.header)}")
    require(columns or not kind.ranks, f"{table.path} has no column of taxa.")
    return list(columns), lambda cells: [cells[at] for at in columns.values()]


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
