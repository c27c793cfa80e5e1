"""Text files with no headings: mmpretrain's annotation lists, and Google's and Shopify's product taxonomies."""

import re
from pathlib import Path, PurePosixPath

from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.locate import SUFFIXES
from hiermatch_mm.labels.records import Records, read_limited
from hiermatch_mm.labels.tables.table import decode

_ENTRY = re.compile(rf"([^,;\t]+(?:{'|'.join(map(re.escape, SUFFIXES))}))(?:\s+(-?\d+))?", re.IGNORECASE)
_CATEGORY_ID = re.compile(r"\d+ - |gid://\S+\s+: ")


def _lines(path: Path) -> list[tuple[int, str]]:
    lines = enumerate(map(str.strip, decode(path, read_limited(path)).splitlines()), start=1)
    return [(number, line) for number, line in lines if line]


def is_annotation_list(source: Source) -> bool:
    return source.suffix == ".txt" and any(_ENTRY.fullmatch(line) for _, line in _lines(source.path)[:1])


def read_annotation_list(source: Source) -> Records:
    """Read lines of a path and a class's number. -1, or no number, is no label.

    If each number has a folder of its own, that is the class's name, in every list.
    """
    path, problems, known = source.path, source.reading.problems, source.reading.class_names
    entries = []
    for number, line in _lines(path):
        if found := _ENTRY.fullmatch(line):
            entries.append((number, found[1], "" if found[2] in (None, "-1") else found[2]))
        else:
            problems.errors.append(f"{path}, line {number}: expected an image's path, a space and a class's number.")
    pairs = {(index, PurePosixPath(image.replace("\\", "/")).parent.name) for _, image, index in entries if index}
    names = dict(pairs)
    if 1 < len(pairs) == len(names) == len(set(names.values()) - {""}):
        known |= names | known
    rows = ((number, image, (known.get(index, index),), "") for number, image, index in entries)  # once all are read
    return Records(path, rows, None, unit="line", any_level=True)


def read_path_list(source: Source) -> Records | None:
    """Read a taxonomy of one path a line, as in "Home > Kitchen", if that is what the file is. Commas are text."""
    if source.suffix != ".txt":
        return None
    path = source.path
    lines = [(number, line.replace("\xa0", " ")) for number, line in _lines(path) if not line.startswith("#")]
    if not any(" > " in line for _, line in lines) or any("\t" in line for _, line in lines):
        return None
    if all(_CATEGORY_ID.match(line) for _, line in lines):
        lines = [(number, _CATEGORY_ID.sub("", line, count=1)) for number, line in lines]
    paths = [(number, tuple(line.split(" > "))) for number, line in lines]
    if len(paths[0][1]) == 1 and not any(names[0] == paths[0][1][0] for _, names in paths[1:]):
        return None  # that is a heading
    return Records(path, [(number, "", names, "") for number, names in paths], None, unit="line")
