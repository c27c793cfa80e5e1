"""Nested class folders."""

import re
from collections import Counter, defaultdict
from itertools import takewhile

from hiermatch_mm.errors import AmbiguousError, nearest, require
from hiermatch_mm.labels.account import left_out
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.names.biology import read_species
from hiermatch_mm.labels.names.ranks import MAIN_RANKS
from hiermatch_mm.labels.names.spelling import fold
from hiermatch_mm.labels.records import PART_NAMES, Cells, Records, part_named
from hiermatch_mm.structures import Hierarchy

_UNLABELLED = ("unlabelled", "unlabeled")  # folders below these are not classes
_NO_CLASS = re.compile(r"(?i:dcim)|[1-9]\d\d[A-Z_][A-Z_\d]{4}|(19|20)\d\d[-_.]\d\d[-_.]\d\d")  # a camera's, a day's
_SITE = re.compile(r"(site|station|cam|camera|deployment|plot|trap) ?\w{1,4}")
_WRAPPERS = ("images", "img", "imgs", "photos", "pictures", "data")
_INATURALIST = re.compile(r"\d{5}(_[^_]+){7}")
_SPELLING_CHECKS = 40  # finding a near name is slow in a large tree


def read_unlabelled(source: Source) -> Records:
    _require_images(source)
    return Records(source.path, [(0, image, (), "") for image in source.images], None, unit="")


def read_class_folders(source: Source, has_sites: bool | None = None) -> Records:
    """An image's folders are its labels. Top folders named train, val and test are the parts.

    Args:
        has_sites: Whether the folders below those are sites. If that is not said, it must be evident.
    """
    _require_images(source)
    places = [tuple(source.folders_of(image)) for image in source.images]
    labels = {place: tuple(takewhile(lambda name: fold(name) not in _UNLABELLED, place)) for place in set(places)}
    parts = _take_parts(source, labels)
    records = Records(source.path, [], None, unit="", format="class folders")
    if has_sites:
        records.groups = {number: "".join(labels[place][:1]) for number, place in enumerate(places)}
        labels = {place: names[1:] for place, names in labels.items()}
    typed = dict(labels)
    if all(len(names) == 1 and _INATURALIST.fullmatch(names[0]) for names in labels.values()):
        labels, records.levels = (
            {place: tuple(names[0].split("_")[1:]) for place, names in labels.items()},
            [*MAIN_RANKS],
        )
    elif others := _other_folders(source, labels) if has_sites is not False or source.reading.taxonomy else set():
        labels = {place: tuple(name for name in names if name not in others) for place, names in labels.items()}
        listed = ", ".join(sorted(others)[:5]) + ", ..." * (len(others) > 5)
        source.reading.problems.notices.append(f"{source.path}: these folders name no class: {listed}.")
        emptied = sum(count for place, count in Counter(places).items() if typed[place] and not labels[place])
        records.outcomes[left_out("in a folder that names no class")] = emptied
    if has_sites is None and not source.reading.taxonomy and not source.reading.levels:
        _require_no_sites(source, set(labels.values()))
    rows = enumerate(zip(source.images, places, strict=True))
    records.rows = [(at * bool(has_sites), image, labels[place], parts.get(place, "")) for at, (image, place) in rows]
    records.any_level = all(len(names) < 2 for names in labels.values())
    return records


def _require_images(source: Source) -> None:
    require(source.images, " ".join([f"There are no images in {source.path}.", *source.reading.problems.notices[-1:]]))


def _take_parts(source: Source, labels: dict[Cells, Cells]) -> dict[Cells, str]:
    """If the top folders are the parts, take them off the labels, and return each place's."""
    parts = {name: PART_NAMES.get(fold(name)) for name in {names[0] for names in labels.values() if names}}
    by_words = {name: part_named(fold(name).split()) for name in parts}  # as in "training_set"
    if "train" in by_words.values() and {"val", "test"} & set(by_words.values()) and all(by_words.values()):
        parts = dict(by_words)
    if parts and all(parts.values()):
        found = {place: parts[names[0]] or "" for place, names in labels.items() if names}
        labels.update({place: names[1 + (names[1:2] == names[:1]) :] for place, names in labels.items()})
        return found
    if "test" in parts.values() or {"train", "val"} <= set(parts.values()):
        stray = min(name for name, part in parts.items() if not part)
        advice = "Move that into one of them, or out."
        require(False, f"{source.path} holds both split folders and the folder '{stray}'. {advice}")
    for name in sorted(name for name, part in parts.items() if part)[:1]:
        cause = "the folders beside it are not splits"
        source.reading.problems.notices.append(f"{source.path}: '{name}' is read as a class, because {cause}.")
    return {}


def _other_folders(source: Source, labels: dict[Cells, Cells]) -> set[str]:
    """Return the names that are no class."""
    paths = set(labels.values()) - {()}
    names = {name for path in paths for name in path}
    if source.reading.taxonomy:
        return _not_in(source.reading.taxonomy, {name for name in names if fold(name) not in source.reading.renames})
    wrappers = {name for name in names if fold(name) in _WRAPPERS and all(name in path for path in paths)}
    cards = {name for path in paths if "DCIM" in path for name in path[: path.index("DCIM")]}
    return wrappers | cards | set(filter(_NO_CLASS.fullmatch, names))


def _not_in(taxonomy: Hierarchy, names: set[str]) -> set[str]:
    """A name that is near a class's stays, so that it is reported as a misspelling."""
    classes = {fold(name) for level in taxonomy.names for name in level}

    def is_class(name: str) -> bool:
        read = read_species(name, name.replace("_", " ").partition(" ")[0])
        return not classes.isdisjoint(map(fold, (name, read.species, read.above, read.species.partition(" ")[2])))

    others = sorted(name for name in names if not is_class(name))
    words = [name for name in others if not any(map(str.isdigit, name))][:_SPELLING_CHECKS]
    return set(others) - {name for name in words if nearest(name, classes, cutoff=0.8)}


def _require_no_sites(source: Source, paths: set[Cells]) -> None:
    tops = defaultdict(set)
    for path in (path for path in paths if len(path) > 1):
        tops[fold(path[-1])].add(path[0])
    shared = sorted(name for name, found in tops.items() if len(found) > 1)
    are_numbered = shared and all(_SITE.fullmatch(fold(top)) for top in tops[shared[0]])
    if are_numbered or 3 * sum(len(tops[name]) for name in shared) > sum(map(len, tops.values())):
        first, second, *_ = sorted(tops[shared[0]])
        name = min(path[-1] for path in paths if path and fold(path[-1]) == shared[0])
        raise AmbiguousError(
            f"{source.path}: the top folders hold the same classes, as {first} and {second} both hold '{name}'. "
            "They may be sites, and no level. Say which with --folders.",
            {"As sites, which are held out whole": ["--folders", "sites"], "As a level": ["--folders", "classes"]},
        )
