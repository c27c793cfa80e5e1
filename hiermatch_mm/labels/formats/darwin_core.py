"""Darwin Core archives (dwc.tdwg.org/text): occurrences with photos, such as GBIF's downloads, and checklists."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from xml.etree import ElementTree

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.account import left_out
from hiermatch_mm.labels.formats.bundle import Bundle
from hiermatch_mm.labels.formats.label_table import read_export
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.names.biology import genus_and_species
from hiermatch_mm.labels.names.ranks import MAIN_RANKS, RANKS
from hiermatch_mm.labels.records import MAX_LEVELS, Records
from hiermatch_mm.labels.tables.table import Table, decode

_TAXON = (*RANKS, "specificEpithet", "scientificName", "taxonRank", "identificationQualifier", "catalogNumber")
_OCCURRENCE = (*_TAXON, "associatedMedia", "occurrenceID")
_MEDIA = ("accessURI", "identifier", "type", "format", "occurrenceID")
_CHECKLIST = (*_TAXON, "taxonID", "parentNameUsageID", "taxonomicStatus", "vernacularName")
Rows = Iterator[tuple[int, dict[str, str]]]


def archive_of(source: Source) -> Bundle | None:
    bundle = source.bundle("meta.xml", "occurrence.txt", "multimedia.txt")
    return bundle if bundle and (bundle.has("meta.xml") or bundle.has("occurrence.txt")) else None


def read_occurrences(source: Source) -> Records:
    """Photos come from the multimedia extension, or else from `associatedMedia`. Rows are the occurrences' own."""
    bundle = archive_of(source)
    assert bundle
    name, rows, media = _described(bundle) if bundle.has("meta.xml") else _by_headings(bundle)
    occurrences = list(rows)
    sharing = Counter(taxon["id"] for _, taxon in occurrences)  # the id of an event may be that of several
    photos: dict[tuple[str, str], list[str]] = {}
    for _, item in media:
        kind = f"{item.get('type', '')} {item.get('format', '')}".lower()
        is_photo = not any(word in kind for word in ("sound", "audio", "video", "moving", "text", "application"))
        if is_photo and (address := item.get("accessURI") or item.get("identifier")):
            photos.setdefault((item["id"], item.get("occurrenceID", "") * (sharing[item["id"]] > 1)), []).append(
                address
            )
    found, without_photo = [], 0
    for number, taxon in occurrences:
        own = (taxon.get("occurrenceID") or f"row {number}") * (sharing[taxon["id"]] > 1)
        addresses = photos.get((taxon["id"], own)) or list(
            filter(str.strip, taxon.get("associatedMedia", "").split("|"))
        )
        found += [(number, own or taxon["id"], address, taxon) for address in addresses]
        without_photo += not addresses
    require(found, f"{bundle.path} lists no photos. From GBIF, download the Darwin Core Archive, not the simple table.")
    terms = [term for term in _TAXON if any(row[-1].get(term) for row in found)]
    cells = ((at, [key, address, *(taxon.get(term, "") for term in terms)]) for at, key, address, taxon in found)
    table = Table(bundle.path / name, ["coreid", "accessURI", *terms], cells)
    table.outcomes[left_out("an occurrence with no photo")] = without_photo
    return read_export(table, source.reading)


def checklist_table(bundle: Bundle) -> Table:
    """Return the accepted species. Their ranks are in columns, or else are those of their parents."""
    parts = _parts(bundle, "taxon") if bundle.has("meta.xml") else []
    require(parts, f"{bundle.path} is no checklist: it has no table of taxa.")
    taxa = list(_read(bundle, parts[0], _CHECKLIST))
    by_id, found = {taxon.get("taxonID") or taxon["id"]: taxon for _, taxon in taxa}, []
    for number, taxon in taxa:
        genus, species = genus_and_species(taxon.get("scientificName", ""), taxon.get("taxonRank", ""), ())
        is_accepted = not any(word in taxon.get("taxonomicStatus", "").lower() for word in ("synonym", "misapplied"))
        if species and is_accepted and taxon.get("taxonRank", "").lower() in ("species", ""):
            ranks, parent = {rank: taxon[rank] for rank in MAIN_RANKS if taxon.get(rank)}, taxon
            for _ in range(MAX_LEVELS):
                parent = by_id.get(parent.get("parentNameUsageID", ""), {})
                ranks.setdefault(
                    parent.get("taxonRank", "").lower(), parent.get("scientificName", "").partition(" ")[0]
                )
            found.append((number, ranks | {"genus": genus, "species": species}, taxon.get("vernacularName", "")))
    levels = [rank for rank in MAIN_RANKS if any(ranks.get(rank) for _, ranks, _ in found)]
    rows = ((number, [*(ranks.get(level, "") for level in levels), common]) for number, ranks, common in found)
    return Table(bundle.path / _locations(parts[0])[0], [*levels, "common_name"], rows)


def _by_headings(bundle: Bundle) -> tuple[str, Rows, Rows]:
    def rows(name: str, terms: tuple[str, ...]) -> Rows:
        for number, row in bundle.rows(name, (), ("gbifID", "coreid", "id", *terms)) if bundle.has(name) else ():
            yield number, row | {"id": row["gbifID"] or row["coreid"] or row["id"]}

    return "occurrence.txt", rows("occurrence.txt", (*_TAXON, "associatedMedia")), rows("multimedia.txt", _MEDIA)


def _described(bundle: Bundle) -> tuple[str, Rows, Rows]:
    occurrences, media = _parts(bundle, "occurrence"), _parts(bundle, "multimedia", "image")
    require(occurrences, f"{bundle.path} has no table of occurrences. If it is a checklist, give it as --taxonomy.")
    rows = (row for part in media for row in _read(bundle, part, _MEDIA))
    return _locations(occurrences[0])[0], _read(bundle, occurrences[0], _OCCURRENCE), rows


def _parts(bundle: Bundle, *kinds: str) -> list[ElementTree.Element]:
    """Return the core and the extensions whose rows are of these kinds."""
    try:
        root = ElementTree.fromstring(bundle.read("meta.xml"))
    except ElementTree.ParseError as error:
        raise HierMatchError(f"{bundle.path / 'meta.xml'} is not valid XML: {error}.") from error
    parts = root.findall("{*}core") + root.findall("{*}extension")
    return [part for part in parts if part.get("rowType", "").lower().endswith(kinds)]


def _locations(part: ElementTree.Element) -> list[str]:
    return [(location.text or "").strip() for location in part.findall("{*}files/{*}location")] or [""]


def _read(bundle: Bundle, part: ElementTree.Element, terms: tuple[str, ...]) -> Rows:
    """A table may be spread over several files, whose rows are numbered on from each other."""
    before = 0
    for location in _locations(part):
        number = 0
        for number, row in _read_file(bundle, location, part, terms):
            yield before + number, {"id": f"row {before + number}"} | row
        before += number


def _read_file(bundle: Bundle, name: str, part: ElementTree.Element, terms: tuple[str, ...]) -> Rows:
    """`meta.xml` gives a file's separator, its quotes, its lines of headings, and each term's column or default."""
    path, key = bundle.path / name, next(iter(part.findall("{*}id") + part.findall("{*}coreid")), None)
    fields = {item.get("term", "").rpartition("/")[2]: item for item in part.findall("{*}field")}
    fields = {term: item for term, item in fields.items() if term in terms} | ({} if key is None else {"id": key})
    quote = part.get("fieldsEnclosedBy", '"')
    try:
        columns = {term: (int(item.get("index", -1)), item.get("default", "")) for term, item in fields.items()}
        lines = csv.reader(
            io.StringIO(decode(path, bundle.read(name)), newline=""),
            delimiter=part.get("fieldsTerminatedBy", ",").replace("\\t", "\t"),
            quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        )
        for number, cells in islice(enumerate(lines, start=1), int(part.get("ignoreHeaderLines", 0)), None):
            row = {
                term: (0 <= at < len(cells) and cells[at].strip()) or default for term, (at, default) in columns.items()
            }
            yield number, row
    except (csv.Error, TypeError, ValueError) as error:
        raise HierMatchError(f"{path} is not as meta.xml describes it: {error}.") from error
