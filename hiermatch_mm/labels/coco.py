"""iNaturalist's COCO-style JSON."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hiermatch_mm.errors import HierMatchError, did_you_mean, require
from hiermatch_mm.labels.columns import RANKS
from hiermatch_mm.labels.names import fold_heading
from hiermatch_mm.labels.records import Cells, Problems, Record, Records, read_limited


def read_coco(path: Path, levels: Sequence[str] | None, group: str | None, problems: Problems) -> Records:
    """Levels are fields of the categories: by default every rank that they have, and then the species.

    `group` is a field of the images.
    """
    try:
        content = json.loads(read_limited(path))
    except (ValueError, RecursionError) as error:
        raise HierMatchError(f"{path} is not valid JSON: {error}.") from error
    require(isinstance(content, dict), f"{path} is not COCO-style JSON: it needs 'images' and 'categories'.")
    images = _entries(path, content, "images", ("id", "file_name"))
    categories = [_with_species(entry) for entry in _entries(path, content, "categories", ("id", "name"))]
    annotations = _entries(path, {"annotations": [], **content}, "annotations", ("image_id", "category_id"))

    fields = {field for category in categories for field in category}
    ranks = [rank for rank in RANKS if rank in fields]
    levels = levels or (ranks if len(ranks) > 1 else [field for field in ("supercategory", "name") if field in fields])
    for level in levels:
        require(level in fields, f"{path}: the categories have no '{level}'. {did_you_mean(level, fields)}")
    classes: dict[str, Cells] = {
        str(category["id"]): tuple("" if category.get(level) is None else str(category[level]) for level in levels)
        for category in categories
    }
    files = {str(image["id"]): str(image["file_name"]) for image in images}
    for kind, unique, entries in (("categories", classes, categories), ("images", files, images)):
        require(len(unique) == len(entries), f"{path}: two {kind} have the same id.")

    rows: list[Record] = []
    for number, annotation in enumerate(annotations, start=1):
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        if image in files and category in classes:
            rows.append((number, files[image], classes[category], ""))
        else:
            missing = f"category {category}" if image in files else f"image {image}"
            problems.errors.append(f"{path}, annotation {number}: there is no {missing}.")
    annotated = {image for _, image, _, _ in rows}
    # Rows with no annotation are numbered down from 0, so that each can have a group.
    rows += [(-at, image, (), "") for at, image in enumerate(files.values()) if image not in annotated]
    wanted = fold_heading(group or "group")
    key = next((key for key in {key for image in images for key in image} if fold_heading(key) == wanted), None)
    named = {str(image["file_name"]): str(image[key]) for image in images if key and image.get(key) is not None}
    groups = {number: named[image] for number, image, _, _ in rows if image in named}
    return Records(path, rows, list(levels), "annotation", list(classes.values()), groups=groups or None)


def _entries(path: Path, content: dict[str, Any], key: str, fields: tuple[str, ...]) -> list[dict[str, Any]]:
    require(isinstance(content.get(key), list), f"{path} is not COCO-style JSON: it has no list of '{key}'.")
    for number, entry in enumerate(content[key], start=1):
        for field in fields:
            if not isinstance(entry, dict) or entry.get(field) is None:
                raise HierMatchError(f"{path}: entry {number} of '{key}' has no '{field}'.")
    return content[key]


def _with_species(category: dict[str, Any]) -> dict[str, Any]:
    """iNaturalist keeps the species under "name"."""
    return {"species": category["name"], **category} if "genus" in category or "family" in category else category
