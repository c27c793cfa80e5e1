"""YOLO's folders: a text file for each photo, with a line for each box or polygon, and a list of the classes."""

import os
import re
from codecs import BOM_UTF8
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import yaml

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels.account import left_out
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.records import PARTS, Box, Record, Records, part_named, read_limited, read_start
from hiermatch_mm.labels.tables.table import decode

_LINE = re.compile(rb"\s*\d+(\.0+)?(\s+-?[\d.][\d.e-]*){4}")
_IMAGES = re.compile(r"(.*[\\/])(?:images|JPEGImages)(?=[\\/])")
_NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


class _Settings(NamedTuple):
    """What a YAML file or a list of classes says. `parts` are by the stems of the photos that its lists name."""

    names: dict[int, str]
    parts: dict[str, str]
    has_keypoints: bool = False


def is_yolo(source: Source) -> bool:
    starts = filter(bytes.strip, map(read_start, _label_files(source).values()))
    return any(_LINE.match(start.removeprefix(BOM_UTF8)) for start in islice(starts, 5))


def read_yolo(source: Source) -> Records:
    """A photo with no box is unlabelled, since it may show something that the list of classes lacks."""
    by_folder, files, rows = _settings(source), _label_files(source), list[Record]()
    records, errors = Records(source.path, rows, None, unit="", any_level=True), source.reading.problems.errors
    records.classes = [(name,) for settings in by_folder.values() for name in settings.names.values()]
    fallback = next(iter(by_folder.values())) if len(by_folder) == 1 else _Settings({}, {})
    for image in source.images:
        file = Path(files.get(image, image))
        names, parts, has_keypoints = next((by_folder[above] for above in file.parents if above in by_folder), fallback)
        part = parts.get(file.stem) or part_named(source.folders_of(image))
        lines = decode(file, read_limited(file)).splitlines() if image in files else []
        for number, line in ((number, line) for number, line in enumerate(lines, start=1) if line.strip()):
            try:
                index, *numbers = map(float, line.split())
                name = names[int(index)] if by_folder else str(int(index))
                records.boxes[len(rows)] = _box(numbers, has_keypoints)
                rows.append((0, image, (name,), part))
            except (ValueError, OverflowError):
                errors.append(f"{file}, line {number}: expected a class's number and a box.")
            except KeyError:
                errors.append(f"{file}, line {number}: no list of classes has the number {index:g}.")
        if not rows or rows[-1][1] != image:
            rows.append((0, image, (), part))
    for text in set(source.files[".txt"]) - set(files.values()):
        boxes = filter(_LINE.match, read_limited(Path(text)).splitlines())
        records.outcomes[left_out("no photo")] += len(list(boxes))
    return records


def _box(numbers: list[float], has_keypoints: bool) -> Box:
    """A line has a centre and a size, perhaps with a confidence or keypoints after them, or else a polygon."""
    if len(numbers) >= 6 and len(numbers) % 2 == 0 and not has_keypoints:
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


def _settings(source: Source) -> dict[Path, _Settings]:
    """Return those of each folder that has any. They hold for all that lies under it."""
    found, files = dict[Path, _Settings](), [file for files in source.files.values() for file in files]
    for file in (Path(file) for file in files if os.path.basename(file) in _NAME_LISTS):
        found[file.parent] = _Settings(dict(enumerate(_lines(file))), {})
    for file in (Path(file) for file in files if file.endswith((".yaml", ".yml"))):
        found |= {file.parent: settings} if (settings := _from_yaml(file)) else {}
    if not found:
        source.reading.problems.notices.append(
            f"{source.path} has no data.yaml or classes.txt, so classes are numbers."
        )
    return found


def _from_yaml(file: Path) -> _Settings | None:
    if "names" not in (text := decode(file, read_limited(file))):
        return None
    try:
        content = dict(yaml.load(text, yaml.BaseLoader))  # which leaves "no" and "007" as text
        if not isinstance(listed := content.get("names"), list | dict):
            return None
        names = {
            int(at): str.strip(name) for at, name in (enumerate(listed) if isinstance(listed, list) else listed.items())
        }
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise HierMatchError(f"{file} is not a YOLO dataset's YAML: {error}") from error
    lists = {part: file.with_name(Path(str(content[part])).name or "none") for part in PARTS[::-1] if part in content}
    parts = {Path(line).stem: part for part, path in lists.items() if path.is_file() for line in _lines(path)}
    return _Settings(names, parts, "kpt_shape" in content)


def _lines(file: Path) -> list[str]:
    return decode(file, read_limited(file)).strip().splitlines()
