"""Nested class folders."""

import os
from collections import Counter
from itertools import takewhile
from pathlib import Path

from hiermatch_mm.errors import require
from hiermatch_mm.labels.locate import describe_passed_over, walk_images
from hiermatch_mm.labels.names import fold
from hiermatch_mm.labels.records import MAX_IMAGES, PART_NAMES, Problems, Record, Records

_UNLABELLED = ("unlabelled", "unlabeled")  # folders below these are not classes


def read_folders(root: Path, problems: Problems) -> Records:
    """An image's folders are its labels. Top folders named train, val and test are the parts.

    Folders that are not nested may be classes of any level of a known tree.
    """
    passed_over: Counter[str] = Counter()
    top = os.path.abspath(root)
    rows: list[Record] = []
    for image in walk_images(top, passed_over):
        folders = image[len(top) :].strip(os.sep).split(os.sep)[:-1]
        rows.append((0, image, tuple(takewhile(lambda name: fold(name) not in _UNLABELLED, folders)), ""))
        require(len(rows) <= MAX_IMAGES, "The folder has more than the limit of 5,000,000 images.")
    problems.notices += describe_passed_over(root, passed_over)
    require(rows, " ".join([f"There are no images in {root}.", *problems.notices[-1:]]))

    parts = {name: PART_NAMES.get(fold(name)) for name in {labels[0] for _, _, labels, _ in rows if labels}}
    if parts and all(parts.values()):
        rows = [(0, image, labels[1:], (parts[labels[0]] or "") if labels else "") for _, image, labels, _ in rows]
    elif "test" in parts.values() or {"train", "val"} <= set(parts.values()):
        stray = min(name for name, part in parts.items() if not part)
        require(False, f"{root} holds both split folders and the folder '{stray}'. Move that into one of them, or out.")
    elif named := [name for name, part in parts.items() if part]:
        problems.notices.append(
            f"{root}: '{named[0]}' is read as a class, because the folders beside it are not splits."
        )
    return Records(root, rows, None, unit="", any_level=all(len(labels) < 2 for _, _, labels, _ in rows))
