"""Camera Trap Data Packages (camtrap-dp.tdwg.org), as one label table."""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels.biology import genera_of, genus_and_species
from hiermatch_mm.labels.bundle import Bundle
from hiermatch_mm.labels.finding import either
from hiermatch_mm.labels.records import Problems
from hiermatch_mm.labels.table import Row, Table

FILES = ("media.csv", "observations.csv")
_CLASSES = {"blank": "Blank", "vehicle": "Vehicle", "human": "Homo sapiens"}
_OBSERVED = ("mediaID", "eventID", "eventStart", "eventEnd", "scientificName", "classificationMethod")
Fields = dict[str, str]


def camtrap_table(bundle: Bundle, problems: Problems) -> Table:
    """A photo's own observations label it. If it has none by a person, those of the event that it lies in do."""
    media = bundle.rows(
        "media.csv", ("mediaID", "deploymentID", "filePath"), ("timestamp", "fileName", "fileMediatype")
    )
    observations = bundle.rows("observations.csv", ("deploymentID", "observationType"), _OBSERVED)
    photos_in, ranks = _photos_in_event(bundle, media), _ranks(bundle)
    own: dict[str, list[tuple[str, str]]] = defaultdict(list)
    of_event: dict[str, list[tuple[str, str]]] = defaultdict(list)
    events: dict[str, str] = {}
    genera = genera_of(seen["scientificName"] for _, seen in observations)
    guesses, too_high = 0, set[str]()
    for number, seen in observations:
        photos = [seen["mediaID"]] if seen["mediaID"] else photos_in(number, seen)
        if event := seen["eventID"] or seen["eventStart"] * (not seen["mediaID"]):
            events |= dict.fromkeys(photos, event)
        name = seen["scientificName"] or _CLASSES.get(seen["observationType"].lower(), "")
        if seen["classificationMethod"].lower() == "machine":
            guesses += 1
        elif name:
            label = genus_and_species(name, ranks.get(name, ""), genera)
            too_high |= set() if label[0] else {name}
            for key in photos:
                (own if seen["mediaID"] else of_event)[key].append(label)
    if guesses:
        problems.notices.append(f"{bundle.path}: {guesses:,} observations are a machine's, and are left out.")
    if too_high:
        listed = ", ".join(sorted(too_high)[:5])
        problems.notices.append(f"{bundle.path}: photos named only above the genus are unlabelled, as with {listed}.")

    rows: list[Row] = []
    for number, photo in media:
        if photo["fileMediatype"].lower().startswith("image") or not photo["fileMediatype"]:
            key, deployment = photo["mediaID"], photo["deploymentID"]
            image = either(photo["filePath"], key, photo["fileName"] and f"{deployment}/{photo['fileName']}")
            labels = own.get(key) or of_event.get(key) or [("", "")]
            rows += [(number, [image, *label, f"{deployment} {events.get(key, '')}"]) for label in labels]
    return Table(bundle.path / "media.csv", ["image", "genus", "species", "group"], iter(rows))


def _photos_in_event(bundle: Bundle, media: list[tuple[int, Fields]]) -> Callable[[int, Fields], list[str]]:
    """The standard links an event to its media only by their deployment and time."""
    timed: dict[str, list[tuple[float, str]]] = defaultdict(list)

    def moment(text: str, name: str, number: int) -> float:
        try:
            return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()
        except (ValueError, OverflowError, OSError):
            raise HierMatchError(f"{bundle.path / name}, row {number}: '{text}' is not an ISO 8601 time.") from None

    def find(number: int, event: Fields) -> list[str]:
        if not timed:
            for at, photo in media:
                timed[photo["deploymentID"]].append((moment(photo["timestamp"], "media.csv", at), photo["mediaID"]))
            for photos in timed.values():
                photos.sort()
        start, end = (moment(event[key], "observations.csv", number) for key in ("eventStart", "eventEnd"))
        photos = timed[event["deploymentID"]]
        return [key for _, key in photos[bisect_left(photos, (start,)) : bisect_right(photos, (end, "\U0010ffff"))]]

    return find


def _ranks(bundle: Bundle) -> dict[str, str]:
    if not bundle.has("datapackage.json"):
        return {}
    try:
        taxa = json.loads(bundle.read("datapackage.json")).get("taxonomic") or ()
        return {taxon["scientificName"]: taxon.get("taxonRank") or "" for taxon in taxa}
    except (ValueError, AttributeError, KeyError, TypeError) as error:
        raise HierMatchError(f"{bundle.path / 'datapackage.json'} is not a valid data package ({error}).") from error
