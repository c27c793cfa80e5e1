"""Every format of labels, with its signature and its reader."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hiermatch_mm.errors import HierMatchError, did_you_mean, require
from hiermatch_mm.labels.formats import (
    aircraft,
    camtrap,
    coco,
    darwin_core,
    keywords,
    label_studio,
    nabirds,
    semi_inat,
    text_lists,
    voc,
    yolo,
)
from hiermatch_mm.labels.formats.folders import read_class_folders, read_unlabelled
from hiermatch_mm.labels.formats.inside import label_files_in, with_part
from hiermatch_mm.labels.formats.label_table import read_label_file
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.formats.unusable import why_unusable
from hiermatch_mm.labels.records import Records
from hiermatch_mm.labels.tables.table import read_table
from hiermatch_mm.labels.tables.taxonomy import read_class_table


class Format(NamedTuple):
    title: str
    has_signature: Callable[[Source], object]
    read: Callable[[Source], Records]


FORMATS = (
    Format("a Camtrap DP package", camtrap.package_of, camtrap.read_camtrap),
    Format("a Darwin Core archive", darwin_core.archive_of, darwin_core.read_occurrences),
    Format("Semi-iNat", semi_inat.annotations_of, semi_inat.read_source),
    Format("NABirds or CUB", nabirds.is_nabirds, lambda source: nabirds.read_nabirds(source.path)),
    Format("FGVC-Aircraft", aircraft.lists_of, aircraft.read_source),
    Format("COCO-style JSON", coco.is_coco, coco.read_coco),
    Format("an export of Label Studio", label_studio.is_export, label_studio.read_label_studio),
    Format("a list of paths and class numbers", text_lists.is_annotation_list, text_lists.read_annotation_list),
    Format("Pascal VOC", voc.is_voc, voc.read_voc),
    Format("YOLO", yolo.is_yolo, yolo.read_yolo),
)
_FOLDERS = ("classes", "sites", "keywords", "unlabelled")


def read_source(source: Source) -> list[Records]:
    """A file with no signature is a table. A folder with none is read by the label files in it, if it has any."""
    if source.is_folder and source.reading.folders:
        return [_read_folder_as(source, source.reading.folders)]
    if kind := _format_of(source):
        records = kind.read(source)
        records.format = records.format or kind.title
        return [records]
    if not source.is_folder:
        if cause := why_unusable(source):
            raise HierMatchError(f"{source.path} {cause}.")
        require(source.suffix != ".zip", f"{source.path} is no Camtrap DP or Darwin Core archive. Unpack it first.")
        require(source.suffix != ".json", f"{source.path} is not COCO-style JSON: it needs 'images' and 'categories'.")
        records = read_label_file(source)
        records.format = records.format or "a table"
        return [records]
    if files := label_files_in(source, _format_of):
        return [*_read_inside(source, files), read_unlabelled(source)]
    return [keywords.read_if_evident(source) or read_class_folders(source)]


def read_taxonomy(source: Source) -> Records:
    reading = source.reading
    if listed := text_lists.read_path_list(source):
        return listed
    if archive := darwin_core.archive_of(source):
        table = darwin_core.checklist_table(archive)
    else:
        require(not source.is_folder, f"--taxonomy needs a file or a Darwin Core checklist, not {source.path}.")
        table = read_table(source.given, None, "the names of the levels")
    return read_class_table(table, reading.levels, reading.speller, reading.problems)


def _format_of(source: Source) -> Format | None:
    return next((kind for kind in FORMATS if kind.has_signature(source)), None)


def _read_folder_as(source: Source, choice: str) -> Records:
    way, _, root = choice.partition(":")
    require(way in _FOLDERS, f"--folders cannot be '{choice}'. {did_you_mean(way, _FOLDERS)}")
    if way == "keywords":
        return keywords.read_keywords(source, root)
    return read_unlabelled(source) if way == "unlabelled" else read_class_folders(source, has_sites=way == "sites")


def _read_inside(folder: Source, files: list[Source]) -> list[Records]:
    found: list[Records] = []
    for file in (file for file in files if Path(file.path).resolve() not in folder.reading.named):
        levels = folder.reading.tree_levels or next((records.levels for records in found if records.levels), None)
        file.reading = replace(folder.reading, tree_levels=levels)
        found += [with_part(records, folder) for records in read_source(file)]
    return found
