"""The ranks of biology, from the top."""

RANKS = (
    *("domain", "kingdom", "phylum", "subphylum", "superclass", "class", "subclass", "superorder", "order"),
    *("suborder", "infraorder", "superfamily", "family", "subfamily", "tribe", "subtribe", "genus", "subgenus"),
    *("species", "subspecies", "variety"),
)
MAIN_RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
BELOW_SPECIES = ("subspecies", "variety", "form", "infraspecificepithet")
