"""Camera Trap Data Packages (camtrap-dp.tdwg.org), as one label table."""

import json
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels.account import GUESSED, Outcome, left_out
from hiermatch_mm.labels.finding import either
from hiermatch_mm.labels.formats.bundle import Bundle
from hiermatch_mm.labels.formats.label_table import BOX_HEADINGS, read_rows
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.names.biology import genera_of, genus_and_species
from hiermatch_mm.labels.names.ranks import MAIN_RANKS
from hiermatch_mm.labels.records import Records
from hiermatch_mm.labels.tables.table import Row, Table

_HUMAN = "Homo sapiens"
_CLASSES = {"blank": "Blank", "vehicle": "Vehicle", "human": _HUMAN}
_ABOVE_HUMANS = dict(zip(MAIN_RANKS, ("Animalia", "Chordata", "Mammalia", "Primates", "Hominidae"), strict=False))
_MISSING = ("NA", "NaN", "nan")  # the standard's words for an empty cell
_BOX = BOX_HEADINGS[1]
_OBSERVED = ("mediaID", "eventID", "sequenceID", "eventStart", "eventEnd", "scientificName", "classificationMethod")
Fields = dict[str, str]


@dataclass(frozen=True)
class Package:
    """`media` and `observations` are the names of those files, and `taxa` is what the package says of each name."""

    bundle: Bundle
    media: str
    observations: str
    taxa: dict[str, Fields]


def package_of(source: Source) -> Package | None:
    if not (bundle := source.bundle("media.csv", "observations.csv", "datapackage.json")):
        return None
    names, taxa = {"media": "media.csv", "observations": "observations.csv"}, {}
    if bundle.has("datapackage.json"):
        try:
            content: Any = json.loads(bundle.read("datapackage.json"))
            paths = {item.get("name"): item.get("path") for item in content.get("resources") or ()}
            names |= {key: PurePosixPath(paths[key]).name for key in names if isinstance(paths.get(key), str)}
            taxa = {taxon["scientificName"]: taxon for taxon in content.get("taxonomic") or ()}
        except (ValueError, AttributeError, KeyError, TypeError) as error:
            raise HierMatchError(
                f"{bundle.path / 'datapackage.json'} is not a valid data package ({error})."
            ) from error
    return Package(bundle, names["media"], names["observations"], taxa) if bundle.has(*names.values()) else None


def read_camtrap(source: Source) -> Records:
    """A photo's own observations label it. If it has none by a person, those of the event that it lies in do."""
    package = package_of(source)
    assert package
    bundle, outcomes = package.bundle, Counter[Outcome]()
    about_media = ("timestamp", "fileName", "fileMediatype", "sequenceID")
    media = bundle.rows(package.media, ("mediaID", "deploymentID", "filePath"), about_media, _MISSING)
    observations = bundle.rows(package.observations, ("deploymentID", "observationType"), _OBSERVED + _BOX, _MISSING)
    names = [seen["scientificName"] or _CLASSES.get(seen["observationType"].lower(), "") for _, seen in observations]
    levels, lineages = _lineages(set(names) - {""}, package.taxa)
    photos = {photo["mediaID"]: (number, photo) for number, photo in media if _is_image(photo["fileMediatype"])}
    photos_in, events = _photos_in_event(package, media), dict[str, str]()
    own, of_event = (defaultdict[str, list[list[str]]](list) for _ in range(2))
    for (number, seen), name in zip(observations, names, strict=True):
        if not (name or seen["mediaID"] or seen["sequenceID"] or seen["eventStart"]):
            continue
        keys = [seen["mediaID"]] if seen["mediaID"] else photos_in(number, seen)
        if event := seen["eventID"] or seen["sequenceID"] or seen["eventStart"] * (not seen["mediaID"]):
            events |= dict.fromkeys(keys, event)
        if not name:
            continue
        if seen["classificationMethod"].lower() == "machine":
            outcomes[GUESSED] += 1
        elif not any(lineages[name]):
            outcomes[left_out(f"a name above the {levels[0]}, which the package does not place")] += 1
        elif photos.keys().isdisjoint(keys):
            outcomes[left_out("an observation with no photo")] += 1
        else:
            for key in keys:
                (own if seen["mediaID"] else of_event)[key].append([*lineages[name], *map(seen.__getitem__, _BOX)])

    rows: list[Row] = []
    for key, (number, photo) in photos.items():
        deployment, no_label = photo["deploymentID"], [""] * (len(levels) + len(_BOX))
        image = either(photo["filePath"], key, photo["fileName"] and f"{deployment}/{photo['fileName']}")
        labels = own.get(key) or of_event.get(key) or [no_label]
        rows += [(number, [image, *label, f"{deployment} {events.get(key, '')}"]) for label in labels]
    table = Table(bundle.path / package.media, ["image", *levels, *_BOX, "group"], iter(rows), outcomes=outcomes)
    return read_rows(table, source.reading, is_grouped=True)


def _is_image(media_type: str) -> bool:
    return not media_type or media_type.lower().startswith("image")


def _lineages(names: set[str], taxa: dict[str, Fields]) -> tuple[list[str], dict[str, list[str]]]:
    """Return the levels, and each name's cells. They start at the highest rank that the package gives every genus."""
    genera, known = genera_of(names), dict[str, Fields]()
    for name in names - {"Blank", "Vehicle"}:
        taxon = taxa.get(name) or {}
        rank = str(taxon.get("taxonRank") or "")
        known[name] = {key: str(taxon[key]) for key in _ABOVE_HUMANS if taxon.get(key)}
        known[name] |= {rank: name} if rank in _ABOVE_HUMANS else {}
        known[name] |= dict(zip(("genus", "species"), genus_and_species(name, rank, genera), strict=True))
    placed = [ranks for name, ranks in known.items() if ranks["genus"] and name != _HUMAN]
    given = [rank for rank in _ABOVE_HUMANS if any(rank in ranks for ranks in placed)]
    top = next((at for at, rank in enumerate(given) if all(rank in ranks for ranks in placed)), len(given))
    levels = [*given[top:], "genus", "species"]
    known |= {_HUMAN: _ABOVE_HUMANS | known[_HUMAN]} if _HUMAN in known else {}
    return levels, {name: [known.get(name, {levels[0]: name}).get(level, "") for level in levels] for name in names}


def _photos_in_event(package: Package, media: list[tuple[int, Fields]]) -> Callable[[int, Fields], list[str]]:
    """The standard links an event to its media by their deployment and time, and its drafts by a sequence."""
    sequences = defaultdict(list)
    for _, photo in media:
        sequences[photo["sequenceID"]].append(photo["mediaID"])
    timed: dict[str, list[tuple[float, str]]] = defaultdict(list)

    def moment(text: str, name: str, number: int) -> float:
        try:
            return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
        except (ValueError, OverflowError, OSError):
            raise HierMatchError(
                f"{package.bundle.path / name}, row {number}: '{text}' is not an ISO 8601 time."
            ) from None

    def find(number: int, event: Fields) -> list[str]:
        if event["sequenceID"]:
            return sequences[event["sequenceID"]]
        if not timed:
            for at, photo in media:
                timed[photo["deploymentID"]].append((moment(photo["timestamp"], package.media, at), photo["mediaID"]))
            for photos in timed.values():
                photos.sort()
        start, end = (moment(event[key], package.observations, number) for key in ("eventStart", "eventEnd"))
        photos = timed[event["deploymentID"]]
        return [key for _, key in photos[bisect_left(photos, (start,)) : bisect_right(photos, (end, "\U0010ffff"))]]

    return find
