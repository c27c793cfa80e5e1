"""When two spellings are one name, and which names mean "unknown"."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

UNKNOWN_NAMES = ("NA", "N/A", "#N/A", "NaN", "?", "sp.", "spp.", "unknown", "unlabelled", "unlabeled")
MAX_NAME_LENGTH = 500

_INVISIBLE = dict.fromkeys([*map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"), *range(9), *range(14, 28), 127, 155])
_GUARDED_FORMULA = re.compile(r"^'(?=[=+\-@])")  # as our own CSV files, and Excel, write it


@lru_cache(2**16)
def tidy(name: str) -> str:
    """Drop stray and invisible spaces, and compose accents."""
    return _GUARDED_FORMULA.sub("", " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split()))


@lru_cache(2**16)
def fold(name: str) -> str:
    """Return what all spellings of a name have in common."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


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
        last_word = key.rpartition(" ")[2]  # as in "Panthera sp."
        return key in self._unknown or (last_word in ("sp.", "spp.") and last_word in self._unknown)

    def keys(self, cells: Iterable[str], uses: int) -> tuple[str, ...]:
        """Return the folded names down to the last known one, with "" for those unknown."""
        keys = []
        for level, name in enumerate(map(tidy, cells)):
            key = fold(name)
            if key and self.is_unknown(key):
                self.unknown_counts[name] += uses
                key = ""
            elif key:
                self._spellings.setdefault((level, key), Counter())[name] += uses
            keys.append(key)
        while keys and not keys[-1]:
            keys.pop()
        return tuple(keys)

    def spell(self, level: int, key: str) -> str:
        """The commonest spelling. In a tie, one in mixed case wins, and then one in lower case."""
        uses = self._spellings[level, key]
        return min(uses, key=lambda name: (-uses[name], name.isupper(), name.islower(), name))
