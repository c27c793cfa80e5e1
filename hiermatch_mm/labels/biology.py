"""Reads one biological name. Text that does not plainly have such a form is left as it is."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_WORD, _EPITHET = r"[A-Z][a-zë]+", r"[a-zë][a-zë-]+"
_NOT_KNOWN, _NEAR = r"(?:spp?|spec|species|indet)\.?", r"(?:cfr?|aff|nr)\b\.?"
_ABOVE = re.compile(rf"(?P<taxon>{_WORD})(?: gen\.)?(?: {_NOT_KNOWN})+")
_DOUBTFUL = re.compile(
    rf"(?:\? ?)?(?P<taxon>{_WORD}|[A-Z]\.)?(?:(?:(?: |^)(?:sp\.?|{_EPITHET}))?(?: |^){_NEAR}(?: ?\S.*)?"
    rf"| ?\? ?{_EPITHET}| ?{_EPITHET} ?\(?\?\)?)"
)
_QUERIED = re.compile(rf"\? ?(?P<taxon>{_WORD}) {_EPITHET}")
_EITHER = re.compile(rf"(?P<taxon>{_WORD}) {_EPITHET}(?:(?: ?/ ?| or )(?:(?P=taxon) |[A-Z]\. ?)?{_EPITHET})+")
_NAME = re.compile(
    rf"(?P<name>{_WORD}(?: (?:× )?{_EPITHET}| (?:subsp|ssp|var|f)\.)*?) "
    r"(?P<author>\(?(?:(?:de|du|van|von|d') ?)?[A-ZÀ-ÖØ-Þ].*)"
)
_AUTHOR = re.compile(
    r"[^\d]+?(?:,? ?\[?(?:1[7-9]|20)\d\d\]?\)?)(?: [^\d]+)?"  # Linnaeus, 1758
    r"|\([^\d()]+\) [A-ZÀ-ÖØ-Þ][^\d()]*"  # (L.) Reichard
    r"|\(?[^\d()]*\b[A-Z][a-zà-ÿ]*\.[^\d()]*\)?"  # L., or Hook. & Arn.
    r"|\(?Linnaeus\)?"
)
_NO_AUTHOR = re.compile(r"\b(?:subsp|ssp|var|cv|forma|fo|Juv|Ad|Imm|Subad|Fem)\b|['‘\"](?!\S*$)|['’\"]$")
_NO_PART = re.compile(rf"(?<=[a-z]) \({_WORD}\)(?= {_EPITHET})| (?:s\. ?(?:l|s|str)\.?|sensu (?:lato|stricto))$")
_LATIN = re.compile(rf"{_WORD} (?:[x×] ?)?[a-z]{{2,}}(?:us|um|is|i|ae|[ae]ns|[ei]x|[^e]a)\b")
_SURELY_LATIN = re.compile(rf"{_WORD} (?:{_NEAR} {_EPITHET}|spp?\.$|{_EPITHET} \(?(?:Linnaeus|L\.))")
_HYBRID_SIGN = re.compile(r"(?<=\S) (?:[xX] |× ?)(?=\w)|(?<=[a-z])×(?=\w)")
_HIGHER_ENDINGS = ("idae", "inae", "aceae", "oideae", "oidea", "iformes", "ales", "optera", "opsida", "phyta")
_HIGHER_TAXA = (
    "Animalia",
    "Plantae",
    "Fungi",
    "Chordata",
    "Aves",
    "Mammalia",
    "Reptilia",
    "Amphibia",
    "Insecta",
    "Rodentia",
    "Carnivora",
)


@dataclass(frozen=True)
class Name:
    """Either a `species` as it should be spelt, or only the taxon `above` it, which may be empty."""

    species: str = ""
    above: str = ""


def read_species(text: str, genus: str = "") -> Name:
    """Read a cell that should hold a species. `genus` is the one that the row or another label gives, if any.

    A slash, a hybrid sign and an abbreviation are read only beside that genus: "Red deer/elk" has none.
    """
    if genus and text.casefold().startswith(f"{genus.casefold()}_"):
        text = text.replace("_", " ")
    if genus and text.startswith(f"{genus[0]}."):
        text = re.sub(r"^.\. ?(?=[a-z×])", lambda _: f"{genus} ", text)
    has_genus = bool(genus) and text.casefold().startswith(f"{genus.casefold()} ")
    if is_capitalised(genus) and not has_genus and re.match(r"[a-zë×]", text):
        read = read_species(f"{genus} {text}", genus)
        return Name(epithet_of(read.species, genus), read.above)
    if found := _ABOVE.fullmatch(text) or _QUERIED.fullmatch(text) or _DOUBTFUL.fullmatch(text):
        return Name(above=found["taxon"] or "")
    if has_genus:
        if _EITHER.fullmatch(text):
            return Name(above=genus)
        text = _HYBRID_SIGN.sub(" × ", _NO_PART.sub("", text))
        for repeated in (f"{genus} ", f"{genus[0]}. ", f"{genus[0]}."):
            text = text.replace(f"× {repeated}", "× ")
    return Name(without_author(text, is_species=True))


def are_scientific(names: Iterable[str]) -> bool:
    """Whether at least half of the names that have several words start as Latin binomials do."""
    several = {name for name in (" ".join(name.replace("_", " ").split()) for name in names) if " " in name}
    genera = {name.partition(" ")[0] for name in several if _SURELY_LATIN.match(name)}
    latin = [name for name in several if name.partition(" ")[0] in genera or _LATIN.match(name)]
    return 2 * len(latin) >= len(several) > 0


def without_author(text: str, is_species: bool = False) -> str:
    """Drop an author, if a year, an abbreviation or a second author shows it to be one: "(Male)" is none."""
    found = _NAME.fullmatch(text)
    if not found or not _AUTHOR.fullmatch(found["author"]) or _NO_AUTHOR.search(found["author"]):
        return text
    # After one word, a capital may start the rest of a common name, as in "Great St. Bernard".
    is_sure = " " in found["name"] or re.search(r", ?\d{4}\)?$", text) or (not is_species and text.endswith("."))
    return found["name"] if is_sure else text


def epithet_of(species: str, genus: str) -> str:
    """Return a species without its genus, if it starts with that."""
    first, _, rest = species.partition(" ")
    return rest if rest and first.casefold() == genus.casefold() else species


def is_binomial(text: str) -> bool:
    """Whether it has the form of a species or a hybrid, with or without its author."""
    name = read_species(text, text.partition(" ")[0]).species
    return bool(re.fullmatch(rf"{_WORD}(?: (?:× )?{_EPITHET})+", name))


def is_capitalised(text: str) -> bool:
    return bool(re.fullmatch(_WORD, text))


def genus_and_species(name: str, rank: str = "") -> tuple[str, str]:
    """Split a scientific name of any rank. One above the genus has no place in those two, and gives neither."""
    genus = name.partition(" ")[0]
    found = read_species(name, genus)
    if found.species and found.species != genus:
        return genus, name
    is_higher = (
        genus.endswith(_HIGHER_ENDINGS) or genus in _HIGHER_TAXA or rank.casefold() not in ("", "genus", "species")
    )
    return ("" if is_higher else genus), ""
