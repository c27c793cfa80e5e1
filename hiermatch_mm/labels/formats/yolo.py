"""YOLO's folders: a text file for each photo, with a line for each box or polygon, and a list of the classes."""

import os
import re
from pathlib import Path

import yaml

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels.account import left_out
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.records import Box, Record, Records, part_named, read_limited, read_start
from hiermatch_mm.labels.tables.table import decode

_LINE = re.compile(rb"\s*\d+(\s+-?[\d.][\d.e-]*){4}")
_IMAGES = re.compile(r"(.*[\\/])(?:images|JPEGImages)(?=[\\/])")
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


def is_yolo(source: Source) -> bool:
    starts = (read_start(file) for file in _label_files(source).values())
    return bool(_LINE.match(next((start for start in starts if start.strip()), b"")))


def read_yolo(source: Source) -> Records:
    """A photo with no box is unlabelled, since it may show something that the list of classes lacks."""
    names, files, rows = _class_names(source), _label_files(source), list[Record]()
    records = Records(source.path, rows, None, unit="", any_level=True)
    records.classes = [(name,) for name in names.values()]
    for image in source.images:
        part, file = part_named(source.folders_of(image)), Path(files.get(image, ""))
        lines = decode(file, read_limited(file)).splitlines() if image in files else []
        for number, line in ((number, line) for number, line in enumerate(lines, start=1) if line.strip()):
            try:
                index, *numbers = line.split()
                name, records.boxes[len(rows)] = names[int(index)] if names else index, _box(list(map(float, numbers)))
                rows.append((0, image, (name,), part))
            except ValueError:
                source.reading.problems.errors.append(f"{file}, line {number}: expected a class's number and a box.")
            except KeyError:
                source.reading.problems.errors.append(f"{file}, line {number}: the list of classes has no {index}.")
        if not rows or rows[-1][1] != image:
            rows.append((0, image, (), part))
    for text in set(source.files[".txt"]) - set(files.values()):
        records.outcomes[left_out("no photo")] += sum(
            bool(_LINE.match(line)) for line in read_limited(Path(text)).splitlines()
        )
    return records


def _box(numbers: list[float]) -> Box:
    """A line has a centre and a size, perhaps with a confidence or keypoints after them, or else a polygon."""
    if len(numbers) >= 6 and len(numbers) % 2 == 0 and max(numbers) < 1.5:
        return Box(min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2]), is_relative=True)
    x, y, width, height = numbers[:4]
    return Box.of_size(x - width / 2, y - height / 2, width, height, is_relative=True)


def _label_files(source: Source) -> dict[str, str]:
    """A photo's file lies beside it, or where its path has "labels" for "images"."""
    texts, found = set(source.files.get(".txt", ())), dict[str, str]()
    for image in source.images if texts else ():
        beside = os.path.splitext(image)[0] + ".txt"
        for file in sorted(texts & {beside, _IMAGES.sub(r"\1labels", beside, count=1)}):
            found[image] = file
    return found


def _class_names(source: Source) -> dict[int, str]:
    """Without a list, classes are called by their numbers."""
    files = sorted((Path(file) for files in source.files.values() for file in files if _may_list(file)), key=_nearest)
    for file in files:
        text = decode(file, read_limited(file))
        if file.name in _NAME_LISTS:
            return dict(enumerate(text.strip().splitlines()))
        try:
            names = dict(yaml.load(text, yaml.BaseLoader)).get("names")  # which leaves "no" and "007" as text
            if isinstance(names, list | dict):
                return {int(at): name for at, name in (enumerate(names) if isinstance(names, list) else names.items())}
        except (yaml.YAMLError, ValueError, TypeError) as error:
            raise HierMatchError(f"{file} is not a YOLO dataset's YAML: {error}") from error
    source.reading.problems.notices.append(f"{source.path} has no data.yaml or classes.txt, so classes are numbers.")
    return {}


def _may_list(file: str) -> bool:
    return file.endswith((".yaml", ".yml")) or os.path.basename(file) in _NAME_LISTS


def _nearest(file: Path) -> tuple[int, bool, Path]:
    return len(file.parts), file.name in _NAME_LISTS, file
