"""Biological names, typos and renames."""

import random

import pytest
import torch

from hiermatch_mm.apis import check
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.estimators.answers import Reader, Thresholds
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.labels import read_catalogue
from hiermatch_mm.labels.names.biology import Name, read_species
from tests.support.photos import labels_of, read, write_table

HEADER = ["image", "family", "genus", "species"]


def read_rows(rows, header=HEADER, **reading):
    write_table("labels.csv", [header, *([f"{at:03}", *row] for at, row in enumerate(rows))])
    return list(labels_of(read_catalogue(["labels.csv"], **reading)).values())


@pytest.mark.parametrize(
    "text",
    [
        *("Carex nigra L.", "Carex nigra (L.) Reichard", "Carex nigra (Linnaeus, 1758)", "Carex nigra Linnaeus 1758"),
        *("Carex nigra Hook. & Arn.", "Carex nigra de Blainville, 1816", "Carex nigra Müller, 1776", "C. nigra"),
        *("C.nigra", "Carex_nigra", "Carex nigra (Aiton) Willd. ex Kunth", "Carex nigra s.l."),
        *("Carex (Vignea) nigra", "Carex nigra (L.)", "Carex nigra Linnaeus"),
        *(
            "Carex nigra L",
            "Ca. nigra",
            "Carex nigra Douglas ex Loudon",
            "Carex nigra (L.) H.Karst.",
            "Carex nigra Hook. f.",
        ),
    ],
)
def test_spellings_of_one_species(text):
    assert read_species(text, "Carex") == Name("Carex nigra")


@pytest.mark.parametrize(
    "text",
    [
        *("Carex cf. nigra", "Carex cf nigra", "cf. nigra", "Carex aff. nigra", "Carex nr. nigra", "Carex nigra?"),
        *("Carex ?nigra", "nigra (?)", "Carex nigra/flacca", "nigra / flacca", "Carex nigra/C. flacca", "Carex indet."),
        *(
            "Carex sp. indet.",
            "sp. indet.",
            "Carex sp. cf. nigra",
            "?Carex nigra",
            "Carex nigra cf.",
            "nigra or flacca",
        ),
        *("Carex nigra L.?", "Carex nigra (L.) Reichard / Carex flacca Schreb.", "Carex (cf.) nigra", "Carex L."),
    ],
)
def test_doubt_stops_at_the_genus(text):
    rows = [["Cyperaceae", "Carex", name] for name in ("Carex nigra", text)]
    assert read_rows(rows)[1] == "Cyperaceae>Carex"


REAL = [
    *("Lynx lynx", "Lynx lynx carpathicus", "Lynx sp. A", "Lynx sp. 2", "Lynx lynx (Male)", "Lynx lynx 'Alba'"),
    *("Eurasian lynx", "Red deer/elk", "Steller's Jay", "Great St. Bernard"),
    *(
        "USB-A/USB-C",
        "HDMI (2 m)",
        "Honda SP",
        "Vintage 1998",
        "Red wine 2015",
        "Downy/Hairy Woodpecker",
        "lynx lynx x",
    ),
    *("Lynx affinis", "Lynx nrupa", "Lynx lynx Juv.", "Lynx lynx agg.", "Wood Duck (Female/Eclipse male)"),
]


@pytest.mark.parametrize("header", [HEADER, ["image", "aisle", "shelf", "product"]])
def test_no_real_name_is_merged_or_dropped(header):
    found = read_rows([["Felidae", "Lynx", name] for name in REAL], header, levels=header[1:])
    assert found == [f"Felidae>Lynx>{name}" for name in REAL]


@pytest.mark.parametrize("heading", ["species", "scientific_name", "label"])
def test_binomials_are_read_without_a_genus_column_whatever_the_heading(heading):
    same = ["Carex nigra", "C. nigra", "Carex nigra (L.) Reichard", "Carex_nigra"]
    coarse = ["Carex", "Carex cf. nigra", "Carex nigra/flacca"]
    hybrid = ["Mentha x piperita", "Mentha ×piperita L."]
    rows = [["Plants", name] for name in (*same, *coarse, *hybrid)]
    found = read_rows(rows, ["image", "kind", heading], levels=["kind", heading])
    assert found == ["Plants>Carex nigra"] * 4 + ["Plants"] * 3 + ["Plants>Mentha × piperita"] * 2
    paths = read_rows([[f"Carex>{name}"] for name in (*same, "nigra L.", *coarse)], ["image", "label"])
    assert paths == ["Carex>Carex nigra"] * 5 + ["Carex"] * 3


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        ("species", ["Leopard", "Leopard gecko", "Deer", "Deer mouse", "Red deer", "Red deer/elk", "Blue tit Juv."]),
        ("title", ["Self portrait", "Self portrait (Rembrandt, 1659)", "Self portrait (Kahlo, 1940)", "Mona Lisa"]),
        ("species", ["Lion", "Lion cub", "Spotted hyena", "Plains zebra", "Mule deer (M.)", "Mule deer (F.)"]),
        ("product", ["Pizza", "Pizza margherita", "Pizza marinara", "Camera", "Camera lens", "Action camera"]),
        ("family", ["Surface Pro, 2019", "Surface Laptop, 2019", "Galaxy Tab S."]),
        ("product", ["Green tea", "Green", "Black tea", "Sweet potato", "Red wine (Rioja, 2015)", "Red wine"]),
    ],
)
def test_everyday_names_are_not_taken_for_binomials(heading, names):
    assert read_rows([[name] for name in names], ["image", heading]) == names


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Rosa canina L. × Rosa gallica L.", "Rosa canina × gallica"),
        ("Rosa canina L. ssp. dumalis (Bechst.) Baker", "Rosa canina subsp. dumalis"),
        ("Rosa canina Schltdl. f. sp. cubense", "Rosa canina f. sp. cubense"),
        *((f"Rosa canina {rest}",) * 2 for rest in ("L. Italica Group", "Mr. Lincoln", "Borkh. Gala", "L. agg.")),
    ],
)
def test_what_follows_an_author_is_kept(text, name):
    assert read_species(text, "Rosa") == Name(name)


def test_a_tautonym_is_a_species_and_a_repeated_genus_is_not():
    found = read_rows([["Felidae", "Lynx", name] for name in ("lynx", "Lynx", "rufus")])
    assert found == ["Felidae>Lynx>lynx", "Felidae>Lynx", "Felidae>Lynx>rufus"]


def test_check_lists_changes_and_typos():
    names = [
        "Pink-Lady",
        "Pink Lady",
        "pink_lady.",
        "Pink-Lady",
        "Pink-Ladyy",
        "Size 10",
        "Size 10",
        "Size 11",
        "Type A",
        "Type A",
        "Type B",
    ]
    assert len(set(read_rows([[name] for name in names], ["image", "product"]))) == 6
    assert check("labels.csv", open_images=False).notices == [
        "The product 'Pink-Ladyy' (1) may be a typo for 'Pink-Lady' (4)."
    ]
    read_rows([["F", "Carex", name] for name in ("Carex nigra", "Carex nigra L.", "Carex cf. nigra")])
    changed = check("labels.csv", open_images=False).changed_names
    assert changed == {
        "F > Carex > Carex cf. nigra": "F > Carex",
        "F > Carex > Carex nigra L.": "F > Carex > Carex nigra",
    }


def test_renames_follow_a_synonym_into_its_genus_and_merge():
    write_table(
        "names.csv",
        [["old", "new"], ["Parus caeruleus", "Cyanistes caeruleus"], ["minor", "cinereus"], ["cinereus", "major"]],
    )
    rows = [["Paridae", "Parus", name] for name in ("caeruleus", "minor", "major")]
    expected = ["Paridae>Cyanistes>Cyanistes caeruleus", "Paridae>Parus>major", "Paridae>Parus>major"]
    assert read_rows(rows, rename="names.csv") == expected
    write_table("names.csv", [["old", "new"], ["a", "b"], ["b", "a"]])
    with pytest.raises(HierMatchError, match=r"names\.csv, row 2: these names lead back"):
        read(rename="names.csv")


def test_ranks_below_species_are_levels_on_request():
    content = "image,species,subspecies\na,Panthera leo,persica\nb,Panthera leo,leo\n"
    assert read(content).labels.hierarchy.sizes == (1,)
    assert read(content, levels=["species", "subspecies"]).labels.hierarchy.sizes == (1, 2)


@pytest.mark.parametrize("threshold", [0.1, 0.45, 0.7, 0.95])
def test_a_placeholder_is_never_the_answer(threshold):
    labels = read("image,order,family,subfamily,genus\na,D,C,Cu,Aedes\nb,D,S,,Bradysia\nc,D,S,,Corynoptera\n").labels
    assert labels.path(1) == ("D", "S", "(no subfamily)", "Bradysia")
    reading = Reader(Decoder(labels.hierarchy), labels.per_class())(None, torch.tensor([[0.1, 0.5, 0.4]]).log())
    assert Thresholds(threshold).depths(reading).item() == {0.1: 4, 0.45: 4, 0.7: 2, 0.95: 1}[threshold]


@pytest.mark.parametrize("seed", range(25))
def test_row_order_changes_nothing_and_neither_does_reading_twice(seed):
    rng, rows = random.Random(seed), []
    species = [
        ("Felidae", "Lynx", "lynx"),
        ("Felidae", "Lynx", "rufus"),
        ("Felidae", "Panthera", "leo"),
        ("Cyperaceae", "Carex", "nigra"),
    ]
    forms = [
        "{e}",
        "{g} {e}",
        "{i}. {e}",
        "{g}_{e}",
        "{g} {e} L.",
        "{g} cf. {e}",
        "{g} sp",
        "{g}",
        "{g} x {e}",
        "{g} ×{e}",
        "-",
    ]
    for family, genus, epithet in species:
        rows += [[family, genus, f"{genus} {epithet}"], [family, genus, epithet], ["", "", f"{genus} sp."]]
        rows += [[family, genus, form.format(g=genus, e=epithet, i=genus[0])] for form in rng.choices(forms, k=5)]
    rows = [[f"{rng.randrange(25)}.jpg", *row] for row in rows]

    def labels(rows):
        write_table("labels.csv", [HEADER, *rows])
        return labels_of(read_catalogue(["labels.csv"]))

    first = labels(rows)
    assert labels(rng.sample(rows, len(rows))) == first
    every = labels([[f"{at}.jpg", *row[1:]] for at, row in enumerate(rows)])
    assert labels([[image, *label.split(">")] for image, label in every.items()]) == every
