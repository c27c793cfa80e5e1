"""NABirds (Van Horn et al., 2015) and CUB-200 (Wah et al., 2011) in their official layouts."""

import re
from pathlib import Path

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.records import Cells, Record, Records, read_limited
from hiermatch_mm.labels.tables.table import decode

FILES = ("classes.txt", "hierarchy.txt", "images.txt", "image_class_labels.txt", "train_test_split.txt")
LEVELS = ("group", "species", "category")


def is_nabirds(source: Source) -> bool:
    return source.is_folder and (source.path / "image_class_labels.txt").is_file()


def read_nabirds(root: Path) -> Records:
    """Leaves lie at two depths, so the levels are counted up from them: leaf, parent, grandparent.

    CUB-200 has no `hierarchy.txt`, and a number before each name.
    """
    is_flat = not (root / "hierarchy.txt").exists()
    names, parents, files, labels, in_training = (
        {} if is_flat and name == "hierarchy.txt" else read_pairs(root / name) for name in FILES
    )
    classes: dict[str, Cells] = {key: (re.sub(r"^\d+\.", "", name),) for key, name in names.items() if is_flat}
    for leaf in sorted(parents.keys() - set(parents.values())):
        nodes = (parents.get(parents[leaf]), parents[leaf], leaf)
        require(
            all(node in names for node in nodes), f"{root / 'hierarchy.txt'}: class {leaf} lacks a named grandparent."
        )
        classes[leaf] = tuple(names[node] for node in nodes if node)
    rows: list[Record] = []
    for number, (image, name) in enumerate(files.items(), start=1):
        where = f"{root / 'images.txt'}, line {number}: image {image}"
        require(labels.get(image) in classes, f"{where} has no leaf class in image_class_labels.txt.")
        require(in_training.get(image) in ("0", "1"), f"{where} has no 0 or 1 in train_test_split.txt.")
        rows.append(
            (number, f"images/{name}", classes[labels[image]], "train" if in_training[image] == "1" else "test")
        )
    return Records(
        root / "images.txt", rows, None if is_flat else list(LEVELS), "line", list(classes.values()), is_flat
    )


def read_pairs(path: Path) -> dict[str, str]:
    """Read lines of an id, a space and a value."""
    require(path.is_file(), f"There is no {path}. Unpack the whole dataset into {path.parent}.")
    pairs = {}
    for number, line in enumerate(decode(path, read_limited(path)).splitlines(), start=1):
        fields = line.strip().split(maxsplit=1)
        if len(fields) == 1 or (fields and fields[0] in pairs):
            raise HierMatchError(f"{path}, line {number}: expected a new id, a space and a value.")
        if fields:
            pairs[fields[0]] = fields[1]
    return pairs
