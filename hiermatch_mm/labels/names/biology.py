"""Reads one biological name. Text that does not plainly have such a form is left as it is."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass

DOUBT = re.compile(r"\b(?:cfr?|aff|nr|near)\b|\?", re.IGNORECASE)
_WORD, _EPITHET = r"[A-Z][a-zë]+", r"[a-zë][a-zë-]+"
_NOT_KNOWN, _NEAR = (
    r"(?:gen|spp?|spec|species|[iu]ndet|unidentified|unknown)\.?",
    r"\(?(?:cfr?|aff|nr)\b\.?\)?",
)
_ABOVE = re.compile(rf"(?:(?P<taxon>{_WORD})|[Gg]en\.)(?: {_NOT_KNOWN})+")
_DOUBTFUL = re.compile(
    rf"(?:\? ?)?(?P<taxon>{_WORD}|[A-Z]\.)?(?:(?:(?: |^)(?:sp\.?|{_EPITHET}))?(?: |^){_NEAR}(?: ?\S.*)?"
    rf"| ?\? ?{_EPITHET}| ?{_EPITHET} ?\(?\?\)?)"
)
_QUERIED = re.compile(rf"\? ?(?P<taxon>{_WORD}) {_EPITHET}")
_EITHER = re.compile(rf"(?P<taxon>{_WORD}) {_EPITHET}(?:(?: ?/ ?| or )(?:(?P=taxon) |[A-Z]\. ?)?{_EPITHET})+")
_NO_PART = re.compile(rf"(?<=[a-z]) \({_WORD}\)(?= {_EPITHET})| (?:s\. ?(?:l|s|str)\.?|sensu (?:lato|stricto))$")
_HYBRID_SIGN = re.compile(r"(?<=\S) (?:[xX] |× ?)(?=\w)|(?<=[a-z])×(?=\w)")
_BETWEEN_NAMES = re.compile(r"( × | ?/ ?| (?:subsp|var|f\. sp|f)\. (?=[a-z])| ?\?$)")

_PERSON = r"(?!(?:Mrs?|Dr|St|Gp|Group|Juv|Ad|Imm|Subad|Fem)\b)(?:d')?[A-ZÀ-ÖØ-Þ][^\s\d(),&\[\]]*"
_PARTICLE = "de|du|da|van|von|der|den|la"
_PEOPLE = rf"(?:(?:{_PARTICLE}) )*{_PERSON}(?:,? (?:{_PERSON}|&|et|al\.|ex|in|f\.|fil\.|{_PARTICLE})){{0,12}}"
_CITED = rf"{_PEOPLE}(?:,? ?\[?(?:1[7-9]|20)\d\d\]?)?"
_WITH_AUTHOR = re.compile(
    rf"(?P<name>(?:{_WORD}|{_EPITHET})(?: {_EPITHET})*?) (?P<author>\({_CITED}\)(?: {_CITED})?|{_CITED})"
)
_ENDS_AS_AUTHOR = re.compile(r"\.\)?$|\) \S|(?: ex| &|\b[A-Z]\.) ?[^\s.]+$|^\(?L(?:innaeus)?\)?$")
_YEAR = re.compile(r"\d{4}")

_LATIN = re.compile(
    rf"(?i:(?P<genus>\w+) (?P=genus)\b)|{_WORD} (?:[x×] ?)?(?:alba|nigra|major|minor|\w{{2,}}"
    r"(?:us|um|is|ii|ae|ans|[ei]x|ata|ica|osa|[ei]lla|ula|oides|fera|folia|flora|color|escens))\b"
)
_SURELY_LATIN = re.compile(rf"{_WORD} (?:{_NEAR} {_EPITHET}|spp?\.$|{_EPITHET} \(?(?:Linnaeus|L\.))")
_HIGHER = re.compile(
    r"[A-Z]\w+(?:idae|inae|ini|eae|oidea|iformes|ales|ptera|opsida|phyta|mycota|mycetes|poda|dactyla|morpha|spermae|zoa)"
    r"|Life|Animalia|Plantae|Fungi|Chordata|Aves|Mammalia|Reptilia|Amphibia|Insecta|Arachnida|Mollusca"
    r"|Rodentia|Carnivora|Primates|Anura|Squamata|Odonata"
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
    if (short := re.match(r"([A-Z][a-z]?)\. ?(?=[a-z×])", text)) and genus.startswith(short[1]):
        text = f"{genus} {text[short.end() :]}"
    has_genus = bool(genus) and text.casefold().startswith(f"{genus.casefold()} ")
    if is_capitalised(genus) and not has_genus and re.match(r"[a-zë×]", text):
        read = read_species(f"{genus} {text}", genus)
        return Name(epithet_of(read.species, genus), read.above)
    if has_genus:
        text = re.sub(r" S[Pp]{1,2}\.?$", " sp.", text)
        text = _HYBRID_SIGN.sub(" × ", _NO_PART.sub("", text)).replace(" ssp. ", " subsp. ")
        for repeated in (f"{genus} ", f"{genus[0]}. ", f"{genus[0]}."):
            text = text.replace(f"× {repeated}", "× ")
        text = "".join(_without_author(part, has_genus=True) for part in _BETWEEN_NAMES.split(text))
        if text == genus or _EITHER.fullmatch(text):
            return Name(above=genus)
    if found := _ABOVE.fullmatch(text) or _QUERIED.fullmatch(text) or _DOUBTFUL.fullmatch(text):
        return Name(above=found["taxon"] or "")
    return Name(_without_author(text, has_genus=False))


def _without_author(text: str, has_genus: bool) -> str:
    """A year shows an author. Beside a known genus, so do an abbreviation and a second author. "(Male)" is none."""
    if not (found := _WITH_AUTHOR.fullmatch(text)):
        return text
    has_year = bool(_YEAR.search(found["author"]))
    is_sure = has_year or _ENDS_AS_AUTHOR.search(found["author"]) if has_genus else has_year and " " in found["name"]
    return found["name"] if is_sure else text


def read_higher(text: str, is_genus: bool = False) -> str:
    """Read a cell that should hold a genus or a taxon above it. Returns "" if the taxon is in doubt."""
    if (text.endswith("?") and text.strip("?")) or (is_genus and re.fullmatch(rf"{_WORD}(?: ?/ ?{_WORD})+", text)):
        return ""
    first = text.partition(" ")[0]
    name = _without_author(text, has_genus=True)
    is_taxon = is_genus or is_above_genus(first) or re.search(r"1[7-9]\d\d\)?$", text)  # unlike "Surface Pro, 2019"
    return name if is_taxon and name == first else text


def is_above_genus(word: str) -> bool:
    """By its ending, or as one of the commonest. A few genera end so too."""
    return bool(_HIGHER.fullmatch(word))


def are_scientific(names: Iterable[str]) -> bool:
    """Whether a third of the names that have several words plainly are Latin binomials. Many more then are."""
    several = {name for name in (" ".join(name.replace("_", " ").split()) for name in names) if " " in name}
    genera = {name.partition(" ")[0] for name in several if _SURELY_LATIN.match(name)}
    latin = [name for name in several if name.partition(" ")[0] in genera or _LATIN.match(name)]
    return 3 * len(latin) >= len(several) > 0


def epithet_of(species: str, genus: str) -> str:
    """Return a species without its genus, if it starts with that."""
    first, _, rest = species.partition(" ")
    return rest if rest and first.casefold() == genus.casefold() else species


def is_binomial(text: str) -> bool:
    """Whether it has the form of a species or a hybrid, with or without its author."""
    name = read_species(text, text.partition(" ")[0]).species
    return bool(re.fullmatch(rf"{_WORD}(?: (?:× |subsp\. |var\. )?{_EPITHET})+", name))


def is_capitalised(text: str) -> bool:
    return bool(re.fullmatch(_WORD, text))


def genus_and_species(name: str, rank: str, genera: Container[str]) -> tuple[str, str]:
    """Split a scientific name of any rank. One above the genus has no place in those two, and gives neither.

    `rank` may be empty. `genera` are the first words of the file's binomials.
    """
    genus, rank = " ".join(name.split()[: 1 + name.startswith("× ")]), rank.casefold()
    if rank and not re.search("species|variety|form|hybrid", rank):
        return (genus if rank == "genus" else ""), ""
    if read_species(name, genus).species not in ("", genus):
        return genus, name
    return ("" if is_above_genus(genus) and genus not in genera else genus), ""


def genera_of(names: Iterable[str]) -> set[str]:
    return {name.partition(" ")[0] for name in set(names) if is_binomial(name)}
