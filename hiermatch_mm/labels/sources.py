"""Chooses the reader for a file or folder of labels."""

import json
from pathlib import Path
from typing import Any

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels import camtrap
from hiermatch_mm.labels.bundle import Bundle
from hiermatch_mm.labels.coco import read_coco, slimmed
from hiermatch_mm.labels.darwin_core import darwin_core_table, is_archive
from hiermatch_mm.labels.folders import read_folders
from hiermatch_mm.labels.label_file import Reading, read_label_file
from hiermatch_mm.labels.label_studio import read_label_studio
from hiermatch_mm.labels.nabirds import is_nabirds, read_nabirds
from hiermatch_mm.labels.records import MAX_JSON_BYTES, Records, read_limited
from hiermatch_mm.labels.semi_inat import read_semi_inat
from hiermatch_mm.labels.table import Frame
from hiermatch_mm.labels.text_lists import read_annotation_list

_PARTS_OF_BUNDLES = (*camtrap.FILES, "datapackage.json", "meta.xml", "occurrence.txt", "multimedia.txt")


def read_source(source: Path | Frame, reading: Reading, images: Path | None) -> Records:
    """One file of an export that has several stands for all of it."""
    if isinstance(source, Frame):
        return read_label_file(source, reading)
    is_zip = source.suffix.lower() == ".zip" and source.is_file()
    if source.is_dir() or is_zip or source.name in _PARTS_OF_BUNDLES:
        bundle = Bundle(source if source.is_dir() or is_zip else source.parent)
        if bundle.has(*camtrap.FILES):
            return read_label_file(camtrap.camtrap_table(bundle, reading.problems), reading)
        if is_archive(bundle):
            return read_label_file(darwin_core_table(bundle), reading)
        require(not is_zip, f"{source} is neither a Camtrap DP nor a Darwin Core archive. Unpack it first.")
    if source.is_dir():
        if (source / "l_train").is_dir() and (annotations := sorted(source.glob("annotation*.json"))):
            return _read_json(annotations[-1], reading, images)
        return read_nabirds(source) if is_nabirds(source) else read_folders(source, reading.problems)
    if source.suffix.lower() == ".json":
        return _read_json(source, reading, images)
    return read_annotation_list(source, reading.problems, reading.class_names) or read_label_file(source, reading)


def _read_json(path: Path, reading: Reading, images: Path | None) -> Records:
    try:
        content: Any = json.loads(read_limited(path, MAX_JSON_BYTES), object_hook=slimmed(reading.group))
    except (ValueError, RecursionError) as error:
        raise HierMatchError(f"{path} is not valid JSON: {error}.") from error
    if isinstance(content, list) and content:
        return read_label_studio(path, content, reading.levels)
    require(isinstance(content, dict), f"{path} is not COCO-style JSON: it needs 'images' and 'categories'.")
    if "unlabeled_taxa" in content:
        return read_semi_inat(path, content, images or path.parent)
    return read_coco(path, content, reading.levels or reading.tree_levels, reading.group, reading.problems)
