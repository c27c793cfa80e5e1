"""Turns labels as experts type them into one spelling of each class, at its own rank."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from hiermatch_mm.labels.names.biology import (
    are_scientific,
    epithet_of,
    is_above_genus,
    is_binomial,
    is_capitalised,
    read_higher,
    read_species,
)
from hiermatch_mm.labels.names.ranks import RANKS
from hiermatch_mm.labels.names.spelling import Speller, fold, fold_heading, tidy
from hiermatch_mm.labels.records import MAX_LEVELS, Cells
from hiermatch_mm.structures import Hierarchy
from hiermatch_mm.structures.hierarchy import placeholder

_LATIN_HEADINGS = ("scientificname", "latinname", "binomial", "sciname")
_MORPHOSPECIES = re.compile(r"(?i:sp|morphospecies|msp)(?:[. ]+|(?=\d))(?:\d+|[A-Z])")


class _Binomials:
    """What a column of scientific names says about their genera, where no level holds those."""

    def __init__(self, names: Iterable[str]) -> None:
        self._genera_by_short: dict[str, set[str]] = defaultdict(set)
        for genus, *rest in (tidy(name).replace("_", " ").split(" ") for name in names):
            if rest and is_binomial(" ".join([genus, *rest])):
                self._genera_by_short[f"{genus[0]}.{rest[0]}"].add(genus)
        self.genera = set[str]().union(*self._genera_by_short.values())

    def genus_of(self, name: str) -> str:
        """An abbreviated genus is known only if one alone has that initial and epithet."""
        if (first := name.replace("_", " ").partition(" ")[0]) in self.genera:
            return first
        found = self._genera_by_short.get(name.replace(". ", ".", 1).partition(" ")[0], ())
        return next(iter(found)) if len(found) == 1 else ""


def _is_scientific(heading: Sequence[str], names: Collection[str]) -> bool:
    return any(fold_heading(word) in _LATIN_HEADINGS for word in heading) or are_scientific(names)


def _ranks_of(levels: Sequence[str], labels: Sequence[Cells]) -> list[str]:
    """Return each level's rank, or "". The first level of Latin binomials is the species, whatever it is called."""
    depth = len(levels) or max(map(len, labels), default=0)
    ranks = [rank if (rank := fold_heading(level)) in RANKS else "" for level in levels] or [""] * depth
    for level in range(min(depth, MAX_LEVELS) * ("species" not in ranks)):
        pairs = {("", *cells)[level : level + 2] for cells in labels if level < len(cells)}
        if not any(ranks[level:]) and _is_scientific(levels[level:][:1], {name for _, name in pairs}):
            ranks[level], several = "species", [pair for pair in pairs if " " in pair[1].strip()]
            repeated = sum(name.strip().startswith(f"{above.strip()} ") for above, name in several)
            if 2 * repeated > len(several) and not ranks[level - 1] and "genus" not in ranks:
                ranks[level - 1] = "genus"
            break
    return ranks


class Cleaner:
    """Levels that are named after ranks are read as biology, and so is a finest level of Latin binomials.

    A name that a given tree has is never changed.

    Args:
        labels: All of them, with how often each is used.
        renames: New names by their folded old ones.
        changes: Gets each label that is changed, with what it became.

    Attributes:
        changed: Those labels, as they were given.
    """

    def __init__(
        self,
        levels: Sequence[str],
        labels: Counter[Cells],
        given: Hierarchy | None,
        speller: Speller,
        renames: Mapping[str, str],
        changes: dict[str, str],
    ) -> None:
        self._labels, seen = labels, [*labels, *(given.paths[-1] if given else ())]
        self._ranks = _ranks_of(levels, seen)
        self._genus, self._species = (
            self._ranks.index(at) if at in self._ranks else None for at in ("genus", "species")
        )
        species = {cells[at] for cells in seen if (at := self._species) is not None and at < len(cells)}
        is_latin = self._species is not None and _is_scientific(levels[self._species :][:1], species)
        self._binomials = _Binomials(species if self._genus is None and is_latin else ())
        self._speller, self._renames, self._changes = speller, renames, changes
        self.changed, self._has_tree, self._levels = set[Cells](), given is not None, levels
        real = zip(given.names, given.real_classes(), strict=True) if given else ()
        self._given = [{fold(name) for name, own in zip(*level, strict=True) if own} for level in real]
        self._given += [set() for _ in self._ranks[len(self._given) :]]
        self._known = [set(names) for names in self._given]
        self._spellings: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        if given and self._species is not None:
            for path in given.paths[self._species]:
                self._count_spelling(path, 10**12)

    def clean(self) -> dict[Cells, Cells]:
        """Return each label as it should be. The counts decide between a binomial and an epithet."""
        found = {cells: self._renamed(list(map(tidy, cells))) for cells in self._labels}
        if any(self._ranks):
            rows = [names for names in found.values() if len(names) <= len(self._ranks)]
            for names in rows:
                names += [""] * (len(self._ranks) - len(names))
                self._within_row(names)
                for level, name in enumerate(names):
                    if level != self._species and name and not self._speller.lacks_name(name) and " " not in name:
                        self._known[level].add(fold(name))
            for names in rows:
                self._across_rows(names)
            for cells, names in found.items():
                self._count_spelling(names, self._labels[cells])
            for names in rows:
                if key := self._species_key(names):
                    uses = self._spellings[key]
                    if fold(names[self._species or 0]) not in self._given[self._species or 0]:
                        names[self._species or 0] = max(uses, key=lambda name: (uses[name], len(name), name))
        return {cells: self._noted(cells, tuple(names)) for cells, names in found.items()}

    def clean_bare(self, name: str) -> str:
        """Return the name in the given tree that a label of any level stands for, if it is not one itself."""
        renamed = self._renames.get(fold(name), name := tidy(name)).rpartition(">")[2].strip()
        read = read_species(renamed, renamed.replace("_", " ").partition(" ")[0])
        for candidate in (renamed, read.species, read.above, read_higher(renamed, is_genus=True)):
            if any(fold(candidate) in names for names in self._given):
                return self._noted((name,), (candidate,))[0]
        return self._noted((name,), (renamed,))[0]

    def _noted(self, before: Cells, after: Cells) -> Cells:
        was, now = (
            " > ".join(tidy(name) for name in names if tidy(name) and not self._speller.is_unknown(fold(name)))
            for names in (before, after)
        )
        if fold(was) != fold(now):
            self._changes[tidy(was)] = now
            self.changed.add(before)
        return after

    def _renamed(self, names: list[str]) -> list[str]:
        for level in range(len(names) if self._renames else 0):
            genus = names[self._genus] if level == self._species and self._genus is not None else ""
            read = read_species(names[level], genus).species if level == self._species else names[level]
            spellings = (names[level], read, f"{genus} {epithet_of(read, genus)}")
            if new := next(filter(None, (self._renames.get(fold(name)) for name in spellings)), None):
                if ">" in new.strip(">"):  # a whole path
                    return [*map(tidy, new.split(">")), *names[level + 1 :]]
                if level == self._genus and self._species is not None and self._species < len(names):
                    names[self._species] = epithet_of(names[self._species], names[level])
                names[level], first = new, new.partition(" ")[0]
                if genus and is_binomial(new) and self._genus is not None and fold(first) != fold(genus):
                    names[self._genus] = first
        return names

    def _within_row(self, names: list[str]) -> None:
        """Drop authors above the species, and a taxon that only repeats one from a higher rank."""
        for level, rank in enumerate(self._ranks):
            if rank and fold(names[level]) not in self._given[level]:
                if rank in ("genus", "species"):  # a hybrid between genera
                    names[level] = re.sub(r"^(?:x |× ?)(?=[A-Z][a-z])", "× ", names[level])
                if rank != "species":
                    names[level] = read_higher(names[level], rank == "genus")
                repeats = fold(names[level]) in map(fold, names[:level])
                if repeats and is_capitalised(names[level]) and rank != "subgenus":
                    names[level] = ""

    def _across_rows(self, names: list[str]) -> None:
        """Read qualifiers, and move a higher taxon up to the rank that other labels give it."""
        for level, rank in enumerate(self._ranks):
            name = names[level]
            if not rank or not name or fold(name) in self._given[level] or self._speller.is_unknown(fold(name)):
                continue
            genus = self._genus_for(names) if rank == "species" else ""
            if rank == "species":
                read = read_species(name, genus)
                above, names[level] = read.above, read.species
                is_latin = self._binomials.genera or self._genus is not None
                if name in self._binomials.genera or (is_latin and is_above_genus(name)):
                    above, names[level] = name, ""
            elif " " in name and not (read := read_species(name)).species:
                above, names[level] = read.above, ""
            else:
                above = ""
            if above and not level and self._stands_alone(above):
                names[level] = above
                continue
            if not names[level] and self._speller.lacks_name(name):
                names[level] = name  # for the count of unknown cells
            elif (
                not names[level]
                and name.rpartition(" ")[2].lower().startswith("sp")
                and not self._speller.is_unknown("sp")
            ):
                above, names[level] = "", name
            taxon = above or (names[level] if is_capitalised(names[level]) and rank != "subgenus" else "")
            higher = next((at for at in reversed(range(level)) if fold(taxon) in self._known[at]), None)
            if (
                higher is not None
                and self._are_empty(names[higher + 1 : level])
                and self._is_free(names[higher], taxon)
            ):
                names[higher], names[level] = taxon, names[level] * bool(above)
            elif genus and self._genus is not None and self._are_empty([names[self._genus]]):
                names[self._genus] = genus
            elif rank == "species" and self._genus and self._levels and self._lacks_own_genus(names, name):
                names[self._genus] = placeholder(self._levels[self._genus])

    def _lacks_own_genus(self, names: list[str], species: str) -> bool:
        """Each taxon numbers its own unnamed species, so no other row can say which genus "sp. 1" is in."""
        at = self._genus or 0
        return (
            bool(_MORPHOSPECIES.fullmatch(species)) and self._are_empty([names[at]]) and not self._are_empty(names[:at])
        )

    def _stands_alone(self, taxon: str) -> bool:
        """With no level above to hold it, a higher taxon is a class, unless its own species are."""
        return fold(taxon) in self._given[0] if self._has_tree else taxon not in self._binomials.genera

    def _genus_for(self, names: list[str]) -> str:
        """The row's genus, or else the species' first word if other labels have that as a genus."""
        if self._genus is None or self._species is None:
            return "" if self._species is None else self._binomials.genus_of(names[self._species])
        if not self._are_empty([names[self._genus]]):
            return names[self._genus]
        first, _, rest = names[self._species].replace("_", " ").partition(" ")
        return first if rest and fold(first) in self._known[self._genus] else ""

    def _are_empty(self, names: Sequence[str]) -> bool:
        return all(not name or self._speller.lacks_name(name) for name in names)

    def _is_free(self, name: str, taxon: str) -> bool:
        return self._are_empty([name]) or fold(name) == fold(taxon)

    def _species_key(self, names: Sequence[str]) -> tuple[str, str] | None:
        if self._genus is None or self._species is None or len(names) <= max(self._genus, self._species):
            return None
        genus, species = names[self._genus], names[self._species]
        if self._are_empty([genus]) or self._are_empty([species]):
            return None
        return fold(genus), fold(epithet_of(species, genus))

    def _count_spelling(self, names: Sequence[str], uses: int) -> None:
        if key := self._species_key(names):
            self._spellings[key][names[self._species or 0]] += uses
