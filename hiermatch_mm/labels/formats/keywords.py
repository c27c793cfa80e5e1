"""XMP keywords, as digiKam, Lightroom and darktable save them in a photo or beside it."""

import os
from collections import Counter
from contextlib import suppress
from xml.etree import ElementTree

from PIL import Image

from hiermatch_mm.errors import AmbiguousError, HierMatchError, require
from hiermatch_mm.labels.account import left_out
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.names.spelling import fold
from hiermatch_mm.labels.records import Cells, Record, Records, part_named

_FIELDS = (("hierarchicalSubject", "|"), ("TagsList", "/"), ("subject", "|"))  # Lightroom's, digiKam's, plain
_ROOTS = ("species", "taxon", "taxa", "taxonomy", "label", "labels", "class", "classes")
_SAMPLE = 200


def read_if_evident(source: Source) -> Records | None:
    """Keywords are labels if they lie under one such as Species. Of many photos, a sample is looked at first."""
    sample = source.images[:: len(source.images) // _SAMPLE + 1]
    sidecars, found = set(source.files.get(".xmp", ())), set[Cells]()
    with_sidecar = [image for image in source.images if _sidecar(image, sidecars)] if sidecars else []
    for image in {*sample, *with_sidecar[:: len(with_sidecar) // _SAMPLE + 1]}:
        with suppress(HierMatchError):
            found.update(_keywords(image, sidecars))
    if not any(len(path) > 1 and fold(path[0]) in _ROOTS for path in found):
        if found:
            advice = "They are not read. If they are labels, add --folders keywords, or --folders keywords:ROOT."
            example = " > ".join(min(found))
            source.reading.problems.notices.append(
                f"{source.path}: photos have keywords, such as '{example}'. {advice}"
            )
        return None
    if source.has_subfolders:
        ways = {"By the keywords": ["--folders", "keywords"], "By the folders": ["--folders", "classes"]}
        raise AmbiguousError(f"{source.path}: both its folders and its photos' keywords may be the labels.", ways)
    return read_keywords(source)


def read_keywords(source: Source, root: str = "") -> Records:
    """Without a `root`, take those under one such as Species, or if there is none, all."""
    sidecars = set(source.files.get(".xmp", ()))
    found = {image: _keywords(image, sidecars) for image in source.images}
    tops = Counter(fold(path[0]) for paths in found.values() for path in paths if len(path) > 1)
    roots = {fold(root)} if root else set(_ROOTS) & tops.keys()
    require(any(found.values()), f"No photo in {source.path} has an XMP keyword.")
    require(not root or fold(root) in tops, f"No photo in {source.path} has a keyword under '{root}'.")
    records, rows = Records(source.path, [], None, unit="", format="XMP keywords"), list[Record]()
    for image, paths in found.items():
        labels = [path[1:] for path in paths if fold(path[0]) in roots] if roots else paths
        records.outcomes[left_out("a keyword of another kind")] += len(paths) - len(labels)
        rows += [(0, image, label, part_named(source.folders_of(image)[:1])) for label in labels or [()]]
    records.rows, records.any_level = rows, all(len(row[2]) < 2 for row in rows)
    return records


def _sidecar(image: str, sidecars: set[str]) -> str | None:
    names = (f"{start}.{suffix}" for start in (image, os.path.splitext(image)[0]) for suffix in ("xmp", "XMP"))
    return next((name for name in names if name in sidecars), None)


def _keywords(image: str, sidecars: set[str]) -> list[Cells]:
    """A sidecar's come before the photo's own."""
    if sidecar := _sidecar(image, sidecars):
        with open(sidecar, "rb") as file:
            if found := _parse(file.read(), sidecar):
                return found
    try:
        with Image.open(image) as opened:
            packet = opened.info.get("xmp")
    except Exception:  # the check of the photos reports it
        return []
    return _parse(packet.encode() if isinstance(packet, str) else bytes(packet), image) if packet else []


def _parse(packet: bytes, file: str) -> list[Cells]:
    try:
        tree = ElementTree.fromstring(packet.rstrip(b"\0 \r\n\t"))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise HierMatchError(f"{file}: its XMP is not valid XML: {error}.") from error
    for field, separator in _FIELDS:
        if texts := [item.text for item in tree.iterfind(f".//{{*}}{field}//{{*}}li") if item.text]:
            return [tuple(text.split(separator)) for text in texts]
    return []
