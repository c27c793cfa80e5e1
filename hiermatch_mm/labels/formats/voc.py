"""Pascal VOC's folders: an XML file for each photo, beside it or under `Annotations`."""

import os
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.records import PARTS, Box, Record, Records, part_named, read_limited, read_start
from hiermatch_mm.labels.tables.table import decode


def is_voc(source: Source) -> bool:
    return any(map(_is_annotation, source.files.get(".xml", ())))


def read_voc(source: Source) -> Records:
    """A file is about the photo of its own name, since the name in it is often out of date."""
    errors, by_stem, rows = source.reading.problems.errors, defaultdict(list), list[Record]()
    for image in source.images:
        if not any(name.startswith("Segmentation") for name in source.folders_of(image)):  # those are masks
            by_stem[Path(image).stem].append(image)
    listed, records = _listed_parts(source), Records(source.path, rows, None, unit="", any_level=True)

    def part_of(image: str) -> str:
        return listed.get(Path(image).stem) or part_named(source.folders_of(image))

    files = list(filter(_is_annotation, source.files[".xml"]))
    photos = _photos_of(files, by_stem)
    for file in files:
        if (photo := photos.get(file)) is None:
            errors.append(f"{file}: there is no photo of its name that is its own.")
            continue
        try:
            for thing in ElementTree.fromstring(read_limited(Path(file))).iterfind("object"):
                if (box := thing.find("bndbox")) is not None:
                    xmin, ymin, xmax, ymax = (float(box.findtext(side, "")) for side in Box._fields[:4])
                    records.boxes[len(rows)] = Box(xmin, ymin, xmax, ymax)
                rows.append((0, photo, (thing.findtext("name", ""),), part_of(photo)))
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            errors.append(f"{file} is not a valid annotation: {error}.")
    named = {row[1] for row in rows}
    rows += [(0, image, (), part_of(image)) for images in by_stem.values() for image in images if image not in named]
    return records


def _photos_of(files: list[str], by_stem: dict[str, list[str]]) -> dict[str, str]:
    """Pair each file with the photo of its name under the nearest folder that has one of each."""
    found, images = dict[str, str](), {image for same in by_stem.values() for image in same}
    for depth in range(max(file.count(os.sep) for file in files), 0, -1):
        under: dict[tuple[str, ...], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for path in (*(file for file in files if file not in found), *images):
            if path.count(os.sep) >= depth:
                under[(*path.split(os.sep)[:depth], Path(path).stem)][path in images].append(path)
        pairs = {own[0]: photos[0] for own, photos in under.values() if len(own) == len(photos) == 1}
        found |= pairs
        images -= set(pairs.values())
        if len(found) == len(files):
            break
    return found


def _is_annotation(file: str) -> bool:
    start = read_start(file)
    return b"<annotation>" in start or b"<annotation " in start


def _listed_parts(source: Source) -> dict[str, str]:
    lists = [Path(file) for file in source.files.get(".txt", ()) if Path(file).parent.name == "Main"]
    return {
        stem.strip(): file.stem
        for file in lists
        if file.stem in PARTS
        for stem in decode(file, read_limited(file)).splitlines()
    }
