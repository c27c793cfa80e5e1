"""When two spellings are one name, and which names mean "unknown"."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

UNKNOWN_NAMES = (
    *("NA", "N/A", "#N/A", "NaN", "NULL", "?", "-", "\u2013", "\u2014", "sp.", "spp.", "spec.", "indet.", "unknown"),
    *("unidentified", "undetermined", "unlabelled", "unlabeled", "not_classified", "No CV Result"),
    *("undet.", "unid.", "not identified", "indeterminate", "unknown species", "unidentified species"),
)
MAX_NAME_LENGTH = 500

_INVISIBLE = dict.fromkeys([*map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"), *range(9), *range(14, 28), 127, 155])
_JOINER = re.compile(r"(?<=[^\W_])[_\-\u2010](?=[^\W_])")
_GUARDED_FORMULA = re.compile(r"^'(?=[=+\-@])")  # as our own CSV files, and Excel, write it


@lru_cache(2**16)
def tidy(name: str) -> str:
    """Drop stray and invisible spaces, and compose accents."""
    return _GUARDED_FORMULA.sub("", " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split()))


@lru_cache(2**16)
def fold(name: str) -> str:
    """Return what all spellings of a name have in common. A hyphen or underscore between words is a space."""
    key = _JOINER.sub(" ", unicodedata.normalize("NFKC", tidy(name)).casefold())
    return key[:-1] if key.endswith(".") and key[-2:-1].isalnum() else key


def fold_heading(heading: str) -> str:
    return re.sub(r"[\s_\-.]+", "", fold(heading))


class Speller:
    """Folds the names in label cells, and remembers how each is usually spelt.

    Attributes:
        unknown_counts: How many cells held each of the words for "unknown".
    """

    def __init__(self, unknown: Iterable[str]) -> None:
        self._unknown = {fold(word) for word in unknown}
        self._spellings: dict[tuple[int, str], Counter[str]] = {}
        self.unknown_counts: Counter[str] = Counter()

    def is_unknown(self, key: str) -> bool:
        return key in self._unknown

    def lacks_name(self, cell: str) -> bool:
        """Whether a cell is a word for unknown, or ends in one as "Panthera sp." does."""
        last_word = tidy(cell).rpartition(" ")[2].lower()
        return fold(cell) in self._unknown or (last_word in ("sp.", "spp.") and fold(last_word) in self._unknown)

    def keys(self, cells: Iterable[str], uses: int) -> tuple[str, ...]:
        """Return the folded names down to the last known one, with "" for those unknown."""
        keys = []
        for level, name in enumerate(map(tidy, cells)):
            key = fold(name)
            if key and self.lacks_name(name):
                self.unknown_counts[name] += uses
                key = ""
            elif key:
                self._spellings.setdefault((level, key), Counter())[name] += uses
            keys.append(key)
        while keys and not keys[-1]:
            keys.pop()
        return tuple(keys)

    def placeholder(self, level: int, name: str) -> str:
        """Return the key of a name that no cell holds."""
        self._spellings.setdefault((level, fold(name)), Counter())[name] += 1
        return fold(name)

    def spell(self, level: int, key: str) -> str:
        """The commonest spelling. In a tie, one in mixed case wins, and then one in lower case."""
        uses = self._spellings[level, key]
        return min(uses, key=lambda name: (-uses[name], name.isupper(), name.islower(), name))
