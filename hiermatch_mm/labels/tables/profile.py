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
    r"|burst|sequence|event|episode|encounter|visit|track|individual|locality|description|caption|sex|age)\b"
)
_OF_CLASSES = re.compile(
    rf"\b({'|'.join(RANKS)}|labels?|classes|classname|(sub)?category|taxon|taxa|names?|kind|type|animal|product)\b"
)
_OF_GROUPS = re.compile(r"\b(kind|category|group|department|coarse|parent|super\w*)\b")
_SCIENTIFIC = re.compile(r"\b(scientific|sci ?name|latin|binomial)")
_MEASURE = re.compile(r"-?\d*[.,]\d+|\d{4}[-/: ]\d\d[-/: ]\d\d.*|\d\d?[/.]\d\d?[/.]\d{2,4}\b.*|\d\d?:\d\d\b.*")
_AUTHOR = re.compile(r"\(?[^\d,(]+, ?(1[7-9]|20)\d\d\)?")
_FLAGS = {"0", "1", "true", "false", "yes", "no", "y", "n"}


class Column:
    """Nothing here depends on the order of the rows or the columns, and values are read only when asked about."""

    def __init__(self, at: int, heading: str, rows: Sequence[Cells], speller: Speller) -> None:
        self.at, self.heading, self.rows, self._speller = at, heading, rows, speller
        self.key = fold_heading(heading)
        words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", heading).casefold())
        self.is_rank, self.is_label = self.key in RANKS, self.key in LABEL_HEADINGS
        self.is_headed_as_key = not self.key or bool(_KEY.search(words))
        self.is_about_the_photo = bool(_ABOUT_THE_PHOTO.search(words))
        self.sounds_coarse = bool(_OF_GROUPS.search(words))
        may_name = not (self.is_headed_as_key or self.is_about_the_photo)
        self.is_headed_as_latin = may_name and bool(_SCIENTIFIC.search(words))
        self.names_classes = may_name and bool(self.is_label or self.is_headed_as_latin or _OF_CLASSES.search(words))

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
        if self.is_headed_as_key or self.is_about_the_photo or len(self._cells) > 4 * MAX_CLASSES:
            return False
        names = self.counts
        others = sum(bool(_MEASURE.fullmatch(name) or _AUTHOR.fullmatch(name)) for name in names)
        if len(names) > 20 and not self.repeats and all(map(str.isdecimal, names)):
            return False
        return not self.is_flag and 2 * others < len(names) and (len(names) > 1 or self.names_classes)

    def clashes(self, parent: "Column") -> float:
        """Return the share of its names that lie under several of the parent's, or 1 if no row has both."""
        cells = set(map(itemgetter(self.at, parent.at), self.rows))
        pairs = {(self.keys[own], parent.keys[above]) for own, above in cells}
        parents = Counter(own for own, above in pairs if own and above)
        return sum(count > 1 for count in parents.values()) / len(parents) if parents else 1

    def nests_in(self, parent: "Column") -> bool:
        """A few names may repeat under different parents, as "africanus" or "Other" do."""
        return self.clashes(parent) <= 0.25

    def divides(self, other: "Column") -> bool:
        """Whether it tells apart what is one class in the other."""
        return self.nests_in(other) and other.clashes(self) > self.clashes(other)
