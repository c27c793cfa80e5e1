"""COCO-style JSON, as iNaturalist's challenges and COCO Camera Traps have it."""

from pathlib import Path
from typing import Any

from hiermatch_mm.errors import HierMatchError, did_you_mean, require
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.names.ranks import BELOW_SPECIES, RANKS
from hiermatch_mm.labels.names.spelling import fold_heading
from hiermatch_mm.labels.records import Box, Cells, Record, Records

_GROUPS = ("group", "seqid", "location")  # the narrowest first


def is_coco(source: Source) -> bool:
    keys = source.json.keys() if isinstance(source.json, dict) else set()
    return {"images", "categories"} <= keys or {"annotations", "categories"} <= keys


def read_coco(source: Source) -> Records:
    """Levels are fields of the categories: by default every rank that they have, down to the species.

    A category with no rank, such as "empty", is a class of the top level. `group` is a field of the images.
    """
    path, content, reading = source.path, source.json, source.reading
    levels, group, problems = reading.levels or reading.tree_levels, reading.group, reading.problems
    images = _entries(path, content, "images", ("id", "file_name"))
    categories = _entries(path, content, "categories", ("id", "name"))
    if not any("species" in entry for entry in categories):
        categories = list(map(_with_species, categories))
    annotations = _entries(path, {"annotations": [], **content}, "annotations", ("image_id", "category_id"))

    if not any(rank in category for category in categories for rank in RANKS):
        categories = _without_parents(categories, {str(annotation["category_id"]) for annotation in annotations})
    fields = {field for category in categories for field in category}
    ranks = [rank for rank in RANKS if rank in fields and rank not in BELOW_SPECIES]
    levels = levels or (ranks if len(ranks) > 1 else [field for field in ("supercategory", "name") if field in fields])
    for level in levels:
        require(level in fields, f"{path}: the categories have no '{level}'. {did_you_mean(level, fields)}")
    classes: dict[str, Cells] = {
        str(category["id"]): tuple("" if category.get(level) is None else str(category[level]) for level in levels)
        for category in categories
    }
    for entry in categories:
        if not any(classes[str(entry["id"])]) and not any(entry.get(rank) for rank in RANKS):
            classes[str(entry["id"])] = (str(entry["name"]), *[""] * (len(levels) - 1))
    files = {str(image["id"]): str(image["file_name"]) for image in images}
    for kind, unique, entries in (("categories", classes, categories), ("images", files, images)):
        require(len(unique) == len(entries), f"{path}: two {kind} have the same id.")

    rows, boxes = list[Record](), dict[int, Box]()
    for number, annotation in enumerate(annotations, start=1):
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        if image in files and category in classes:
            if len(box := annotation.get("bbox") or ()) == 4 and all(isinstance(side, int | float) for side in box):
                boxes[len(rows)] = Box.of_size(*box)
            rows.append((number, files[image], classes[category], ""))
        else:
            missing = f"category {category}" if image in files else f"image {image}"
            problems.errors.append(f"{path}, annotation {number}: there is no {missing}.")
    annotated = {image for _, image, _, _ in rows}
    # Rows with no annotation are numbered down from 0, so that each can have a group.
    rows += [(-at, image, (), "") for at, image in enumerate(files.values()) if image not in annotated]
    keys = {fold_heading(key): key for key in {key for image in images for key in image}}
    named: dict[str, str] = {}
    for key in (keys[name] for name in reversed([fold_heading(group)] if group else _GROUPS) if name in keys):
        given = (image for image in images if image.get(key) not in (None, "", "unknown"))
        named |= {str(image["file_name"]): f"{key} {image[key]}" if not group else str(image[key]) for image in given}
    groups = {number: named[image] for number, image, _, _ in rows if image in named}
    return Records(path, rows, list(levels), "annotation", list(classes.values()), groups=groups or None, boxes=boxes)


def _entries(path: Path, content: dict[str, Any], key: str, fields: tuple[str, ...]) -> list[dict[str, Any]]:
    require(isinstance(content.get(key), list), f"{path} is not COCO-style JSON: it has no list of '{key}'.")
    for number, entry in enumerate(content[key], start=1):
        for field in fields:
            if not isinstance(entry, dict) or entry.get(field) is None:
                raise HierMatchError(f"{path}: entry {number} of '{key}' has no '{field}'.")
    return content[key]


def _without_parents(categories: list[dict[str, Any]], used: set[str]) -> list[dict[str, Any]]:
    """Roboflow lists the others' supercategory as a category too, under the supercategory "none"."""
    parents = {category.get("supercategory") for category in categories}
    return [
        category
        for category in categories
        if category.get("supercategory") != "none" or category["name"] not in parents or str(category["id"]) in used
    ]


def _with_species(category: dict[str, Any]) -> dict[str, Any]:
    """iNaturalist keeps the species under "name"."""
    return {"species": category["name"], **category} if "genus" in category or "family" in category else category
