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

    for file in filter(_is_annotation, source.files[".xml"]):
        shared = {image: len(os.path.commonpath([file, image])) for image in by_stem.get(Path(file).stem, ())}
        nearest = [image for image, length in shared.items() if length == max(shared.values())]
        if len(nearest) != 1:
            errors.append(f"{file}: {'several photos have' if nearest else 'no photo has'} its name.")
            continue
        try:
            for thing in ElementTree.fromstring(read_limited(Path(file))).iterfind("object"):
                if (box := thing.find("bndbox")) is not None:
                    xmin, ymin, xmax, ymax = (float(box.findtext(side, "")) for side in Box._fields[:4])
                    records.boxes[len(rows)] = Box(xmin, ymin, xmax, ymax)
                rows.append((0, nearest[0], (thing.findtext("name", ""),), part_of(nearest[0])))
        except (ElementTree.ParseError, ValueError) as error:
            errors.append(f"{file} is not a valid annotation: {error}.")
    named = {row[1] for row in rows}
    rows += [(0, image, (), part_of(image)) for images in by_stem.values() for image in images if image not in named]
    return records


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
