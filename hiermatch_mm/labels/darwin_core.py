"""Darwin Core archives (dwc.tdwg.org/text), such as GBIF's downloads, as one table with a row for each photo."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from xml.etree import ElementTree

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.bundle import Bundle
from hiermatch_mm.labels.columns import RANKS
from hiermatch_mm.labels.table import Table, decode

_TAXON = (*RANKS, "specificEpithet", "scientificName", "taxonRank", "identificationQualifier", "catalogNumber")
_MEDIA = ("accessURI", "identifier", "type", "format")
Rows = Iterator[tuple[int, dict[str, str]]]


def is_archive(bundle: Bundle) -> bool:
    return bundle.has("meta.xml") or bundle.has("occurrence.txt")


def darwin_core_table(bundle: Bundle) -> Table:
    """Photos come from the multimedia extension, or else from `associatedMedia`. Rows are the occurrences' own."""
    name, occurrences, media = _described(bundle) if bundle.has("meta.xml") else _by_headings(bundle)
    photos: dict[str, list[str]] = {}
    for _, item in media:
        kind = f"{item.get('type', '')} {item.get('format', '')}".lower()
        is_photo = not any(word in kind for word in ("sound", "audio", "video", "moving", "text", "application"))
        if is_photo and (address := item.get("accessURI") or item.get("identifier")):
            photos.setdefault(item["id"], []).append(address)
    found = [
        (number, address, taxon)
        for number, taxon in occurrences
        for address in photos.get(taxon["id"]) or taxon.get("associatedMedia", "").split("|")
        if address.strip()
    ]
    require(found, f"{bundle.path} lists no photos. From GBIF, download the Darwin Core Archive, not the simple table.")
    terms = [term for term in _TAXON if any(taxon.get(term) for _, _, taxon in found)]
    rows = (
        (number, [taxon["id"], address, *(taxon.get(term, "") for term in terms)]) for number, address, taxon in found
    )
    return Table(bundle.path / name, ["coreid", "accessURI", *terms], rows)


def _by_headings(bundle: Bundle) -> tuple[str, Rows, Rows]:
    def rows(name: str, terms: tuple[str, ...]) -> Rows:
        for number, row in bundle.rows(name, (), ("gbifID", "coreid", "id", *terms)) if bundle.has(name) else ():
            yield number, row | {"id": row["gbifID"] or row["coreid"] or row["id"]}

    return "occurrence.txt", rows("occurrence.txt", (*_TAXON, "associatedMedia")), rows("multimedia.txt", _MEDIA)


def _described(bundle: Bundle) -> tuple[str, Rows, Rows]:
    try:
        root = ElementTree.fromstring(bundle.read("meta.xml"))
    except ElementTree.ParseError as error:
        raise HierMatchError(f"{bundle.path / 'meta.xml'} is not valid XML: {error}.") from error
    core = root.find("{*}core")
    if core is None or not core.get("rowType", "").endswith("Occurrence"):
        raise HierMatchError(f"{bundle.path}: only archives whose core is a table of occurrences can be read.")
    media = [part for part in root.findall("{*}extension") if part.get("rowType", "").endswith(("Multimedia", "Image"))]
    return (
        _location(core),
        _read(bundle, core, (*_TAXON, "associatedMedia")),
        (row for part in media for row in _read(bundle, part, _MEDIA)),
    )


def _location(part: ElementTree.Element) -> str:
    return (part.findtext("{*}files/{*}location") or "").strip()


def _read(bundle: Bundle, part: ElementTree.Element, terms: tuple[str, ...]) -> Rows:
    """`meta.xml` gives a file's separator, its quotes, its lines of headings, and each term's column or default."""
    path, key = bundle.path / _location(part), next(iter(part.findall("{*}id") + part.findall("{*}coreid")), None)
    fields = {item.get("term", "").rpartition("/")[2]: item for item in part.findall("{*}field")}
    fields = {term: item for term, item in fields.items() if term in terms} | ({} if key is None else {"id": key})
    quote = part.get("fieldsEnclosedBy", '"')
    try:
        columns = {term: (int(item.get("index", -1)), item.get("default", "")) for term, item in fields.items()}
        lines = csv.reader(
            io.StringIO(decode(path, bundle.read(_location(part))), newline=""),
            delimiter=part.get("fieldsTerminatedBy", ",").replace("\\t", "\t"),
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        )
        for number, cells in islice(enumerate(lines, start=1), int(part.get("ignoreHeaderLines", 0)), None):
            row = {
                term: (0 <= at < len(cells) and cells[at].strip()) or default for term, (at, default) in columns.items()
            }
            yield number, {"id": f"row {number}"} | row
    except (csv.Error, TypeError, ValueError) as error:
        raise HierMatchError(f"{path} is not as meta.xml describes it: {error}.") from error
