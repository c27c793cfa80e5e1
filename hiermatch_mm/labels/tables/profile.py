"""What a column's heading and values say about whether it holds labels."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

from hiermatch_mm.labels.names.biology import are_scientific
from hiermatch_mm.labels.names.ranks import RANKS
from hiermatch_mm.labels.names.spelling import Speller, fold, fold_heading
from hiermatch_mm.labels.records import MAX_CLASSES, Cells

COMMON_NAME_HEADINGS = ("commonname", "vernacularname")
LABEL_HEADINGS = ("label", "labels", "taxon", "classpath", "lineage")
BURST_HEADINGS = re.compile(r"(burst|sequence|seq|event|episode|encounter|visit|track|individual)(id|no|number|name)?")
SITE_HEADINGS = re.compile(r"(camera|deployment|station|site|location)(id|no|number|name)?")

_KEY = re.compile(r"\b(id|uuid|guid|index|key|code|sku|no|number|url|uri|hash|checksum|unnamed)\b")
# Such columns can nest by chance, as when each species was seen at one site.
_ABOUT_THE_PHOTO = re.compile(
    r"\b(date|time|datetime|timestamp|year|month|day|site|location|station|camera|deployment|country|region|lat"
    r"|latitude|lon|longitude|annotator|observer|photographer|author(s|ity|ship)?|user|by|notes?|comments?|remarks?"
    r"|source|licen[cs]e|confidence|score|count|price|width|height|status|quality|rank|file|folder|media|format"
    r"|burst|sequence|event|episode|encounter|visit|track|individual|locality|caption|sex|age|habitat|iucn|red list)\b"
)
_OF_CLASSES = re.compile(
    rf"\b({'|'.join(RANKS)}|labels?|classes|classname|(sub)?category|taxon|taxa|names?|kind|type|animal|product)\b"
)
_OF_GROUPS = re.compile(r"\b(kind|category|group|department|coarse|parent|super\w*)\b")
_REVISED = re.compile(r"\b(correct(ed|ion)?|verified|revised|confirmed|final|predicted|expert|original|old|new)\b")
_SCIENTIFIC = re.compile(r"\b(scientific|sci ?name|latin|binomial)")
_MEASURE = re.compile(r"-?\d*[.,]\d+|\d{4}[-/: ]\d\d[-/: ]\d\d.*|\d\d?[/.]\d\d?[/.]\d{2,4}\b.*|\d\d?:\d\d\b.*")
_AUTHOR = re.compile(r"\(?[^\d,(]+, ?(1[7-9]|20)\d\d\)?")
_FLAGS = {"0", "1", "true", "false", "yes", "no", "y", "n"}


class Column:
    """Nothing here depends on the order of the rows or the columns, and values are read only when asked about."""

    def __init__(self, at: int, heading: str, rows: Sequence[Cells], speller: Speller) -> None:
        self.at, self.heading, self.rows, self._speller = at, heading, rows, speller
        self.key, self._found_parents = fold_heading(heading), dict[int, dict[str, set[str]]]()
        words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", heading).casefold())
        self.is_rank, self.is_label = self.key in RANKS, self.key in LABEL_HEADINGS
        self._words, self.is_about_the_photo = words, bool(_ABOUT_THE_PHOTO.search(words))
        self.sounds_coarse, self.sounds_revised = bool(_OF_GROUPS.search(words)), bool(_REVISED.search(words))

    @cached_property
    def is_key(self) -> bool:
        """Under a heading such as "ID", words that repeat and binomials are identifications."""
        if not self.key or not _KEY.search(self._words):
            return not self.key
        return len(self._cells) > 4 * MAX_CLASSES or self.is_coded or not (self.repeats or are_scientific(self._cells))

    @property
    def is_headed_as_latin(self) -> bool:
        return bool(_SCIENTIFIC.search(self._words)) and not (self.is_about_the_photo or self.is_key)

    @property
    def names_classes(self) -> bool:
        is_headed_so = self.is_label or _SCIENTIFIC.search(self._words) or _OF_CLASSES.search(self._words)
        return bool(is_headed_so) and not (self.is_about_the_photo or self.is_key)

    @property
    def is_named(self) -> bool:
        """Whether its heading alone is evidence."""
        return self.is_rank or self.is_label or self.is_headed_as_latin

    @cached_property
    def _cells(self) -> Counter[str]:
        return Counter(map(itemgetter(self.at), self.rows))

    @cached_property
    def keys(self) -> dict[str, str]:
        """Each cell's folded name, or "" if it has none."""
        return {cell: "" if self._speller.lacks_name(cell) else fold(cell) for cell in self._cells}

    @cached_property
    def counts(self) -> Counter[str]:
        """The rows that have each name."""
        counts = Counter[str]()
        for cell, count in self._cells.items():
            counts[self.keys[cell]] += count
        del counts[""]
        return counts

    @property
    def is_empty(self) -> bool:
        return not any(row[self.at].strip() for row in self.rows)

    @property
    def is_flag(self) -> bool:
        return self.counts.keys() <= _FLAGS

    @property
    def is_latin(self) -> bool:
        return self.is_headed_as_latin or are_scientific(self._cells)

    @property
    def repeats(self) -> bool:
        """A column that has each name about once nests in any other, which is then no evidence."""
        return 10 * len(self.counts) < 9 * self.counts.total()

    @property
    def is_coded(self) -> bool:
        return 2 * sum(any(map(str.isdigit, name)) for name in self.counts) > len(self.counts)

    @cached_property
    def may_be_level(self) -> bool:
        """A key, an author, a measure and a 0/1 column are none, and a constant says nothing."""
        if self.is_rank or self.is_label:
            return True
        if self.is_about_the_photo or self.is_key or len(self._cells) > 4 * MAX_CLASSES:
            return False
        names = self.counts
        others = sum(bool(_MEASURE.fullmatch(name) or _AUTHOR.fullmatch(name)) for name in names)
        if len(names) > 20 and not self.repeats and all(map(str.isdecimal, names)):
            return False
        return not self.is_flag and 2 * others < len(names) and (len(names) > 1 or self.names_classes)

    def clashes(self, parent: "Column") -> float:
        """Return the share of its names that lie under several of the parent's, or 1 if no row has both."""
        parents = self._parents(parent)
        return sum(len(found) > 1 for found in parents.values()) / len(parents) if parents else 1

    def nests_in(self, parent: "Column") -> bool:
        """A few names may repeat under different parents, as "africanus" or "Other" do. But most parents need a child
        of their own, or any column that is nearly constant would do."""
        parents = self._parents(parent).values()
        with_own = set[str]().union(*(found for found in parents if len(found) == 1))
        return self.clashes(parent) <= 0.25 and 3 * len(with_own) >= 2 * len(set[str]().union(*parents))

    def _parents(self, parent: "Column") -> dict[str, set[str]]:
        if parent.at not in self._found_parents:
            found = self._found_parents[parent.at] = {}
            for own, above in set(map(itemgetter(self.at, parent.at), self.rows)):
                if self.keys[own] and parent.keys[above]:
                    found.setdefault(self.keys[own], set()).add(parent.keys[above])
        return self._found_parents[parent.at]

    def disagrees_with(self, other: "Column") -> bool:
        """Whether it seems to name the same classes, and gives some rows another."""
        shares_names = 2 * len(self.counts.keys() & other.counts.keys()) >= len(self.counts) and not self.is_coded
        is_rival = shares_names or (self.sounds_revised and self.names_classes)
        return is_rival and any(found != {name} for name, found in self._parents(other).items())

    def divides(self, other: "Column") -> bool:
        """Whether it tells apart what is one class in the other."""
        return self.nests_in(other) and other.clashes(self) > self.clashes(other)
