"""Columns are levels on evidence, doubt stops the reading, and every label is accounted for."""

import json
import random
import shlex

import pytest

from hiermatch_mm import errors
from hiermatch_mm.cli.main import main
from hiermatch_mm.errors import AmbiguousError, HierMatchError
from hiermatch_mm.labels import read_catalogue
from tests.support.photos import labels_of, read, write_table

HEADINGS = [
    ["family", "genus", "species"],
    ["order", "family", "Scientific name"],
    ["department", "aisle", "product"],
    ["a", "b", "c"],
    ["kind", "label"],
    ["superclass", "class"],
    ["species"],
    ["animal"],
]
UNRELATED = {
    "weather": lambda rng, at: rng.choice(["sun", "rain", "fog"]),
    "type": lambda rng, at: rng.choice(["day", "night"]),
    "project": lambda rng, at: "survey",
    "flag": lambda rng, at: rng.choice("01"),
    "mark": lambda rng, at: rng.choice(["", "", "", "x"]),
    "ref": lambda rng, at: f"K{at:04}",
    "text": lambda rng, at: "".join(rng.choices("abcdefgh", k=9)),
    "aside": lambda rng, at: "".join(rng.choices("abcdefgh", k=9)) * (at % 9 == 0),
    "mass": lambda rng, at: f"{rng.random():.2f}",
    "when": lambda rng, at: f"2024-05-{rng.randint(10, 12)}",
    "who": lambda rng, at: rng.choice(["Aaby, 1801", "(Boll, 1822)"]),
    "name": lambda rng, at: rng.choice(["Ana", "Ben", "Cy"]),
    "": lambda rng, at: at,
}


def partly_labelled(rng, headings):
    """Return the rows of a tree with 2, 4 and 8 classes, and each image's label."""
    names = [["Felidae", "Canidae"], ["Lynx", "Puma", "Canis", "Vulpes"], [f"x{letter}" for letter in "abcdefgh"]]
    rows = []
    for at in range(80):
        path = [names[level][at % 8 >> (2 - level)] for level in range(3)][-len(headings) :]
        depth = len(path) if at < 32 else rng.randint(0, len(path))
        rows.append([f"{at}.jpg", *path[:depth], *[""] * (len(path) - depth)])
    return rows, {row[0]: ">".join(filter(None, row[1:])) for row in rows}


@pytest.mark.parametrize("headings", HEADINGS, ids="-".join)
@pytest.mark.parametrize("seed", range(4))
def test_unrelated_columns_and_any_order_give_the_same_labels_or_a_refusal(headings, seed):
    rng, refused = random.Random(seed), []
    rows, expected = partly_labelled(rng, headings)
    for extra in [[], *([name] for name in UNRELATED), *(rng.sample(sorted(UNRELATED), 3) for _ in range(4))]:
        wide = [[*row, *(UNRELATED[name](rng, at) for name in extra)] for at, row in enumerate(rows)]
        order = rng.sample(range(len(wide[0])), len(wide[0]))
        table = [["image", *headings, *extra], *rng.sample(wide, len(wide))]
        write_table("labels.csv", [[row[at] for at in order] for row in table])
        try:
            assert labels_of(read()) == expected, extra
        except AmbiguousError:
            refused.append(extra)
    assert not [extra for extra in refused if set(extra) <= {"project", "flag", "ref", "mass", "when", "who", ""}]


def test_blanks_above_the_ranks_are_the_top_level():
    rows = "a,Animal,Carnivora,fox\nb,Animal,Rodentia,rat\nc,Blank,,\nd,Human,,\ne,Animal,,\n"
    found = labels_of(read(f"image,category,order,species\n{rows}"))
    assert list(found.values()) == [
        "Animal>Carnivora>fox",
        "Animal>Rodentia>rat",
        "Blank>Blank>Blank",
        "Human>Human>Human",
        "Animal",
    ]


@pytest.mark.parametrize(
    ("content", "cause", "classes"),
    [
        ("image,family,species,common_name\na,F,leo,Lion\nb,C,lupus,Wolf\nc,,,Blank\n", "'Blank'", [[3], [2, 2]]),
        ("image,progress,order,family\na,done,O,F\nb,done,P,C\nc,todo,,\nd,todo,,\n", "'todo'", [[2, 3, 3], [2, 2]]),
        ("image,order,family,bird\na,O,F,x\nb,O,F,y\nc,O,F,y\nd,P,C,z\n", "would merge", [[2, 2, 3], [2, 2]]),
    ],
)
def test_a_refusal_prints_a_command_that_works_for_each_reading(content, cause, classes, capsys):
    with open("my labels.csv", "w") as file:
        file.write(content)
    assert main(["check", "my labels.csv", "--labels-only"]) == 1
    message = capsys.readouterr().err
    commands = [shlex.split(line)[1:] for line in message.splitlines() if line.startswith("    hiermatch")]
    assert cause in message and len(commands) == len(classes)
    for command, expected in zip(commands, classes, strict=True):
        assert main([*command, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["classes"] == expected


def test_a_checklist_is_never_cut_to_its_families():
    write_table("photos.csv", [["image"], ["a.jpg"]])
    write_table("list.csv", [["order", "family", "common_name"], ["O", "F", "Teal"], ["O", "F", "Pintail"]])
    with pytest.raises(AmbiguousError, match="common_name has 2 values, and family would merge them into 1"):
        read_catalogue(["photos.csv"], taxonomy="list.csv")


def test_a_known_tree_does_not_hide_a_column_of_blanks():
    write_table("tree.csv", [["family", "species"], ["F", "leo"], ["C", "lupus"]])
    with pytest.raises(AmbiguousError, match="'Blank'"):
        read("image,species,category\na,leo,Animal\nb,,Blank\n", taxonomy="tree.csv")


def test_the_account_adds_up():
    rows = ["a,F,P,leo", "b,F,P,P. leo", "c,F,P,sp.", "d,NA,NA,NA", "e,,,", "f,F,P,leo", "f,F,P,onca", "g,C,,", "g,F,,"]
    catalogue = read("\n".join(["image,family,genus,species", *rows, "h,C,,"]))
    write_table("todo.csv", [["image", "family", "ask_about", "candidates"], ["h", "F", "", ""]])
    first, second = read_catalogue(["labels.csv", "todo.csv"]).accounts
    found = first.to_dict()
    assert (found["as_typed"], sorted(found["changed"].values()), sorted(found["left_out"].values())) == (
        1,
        [1, 1, 2],
        [1, 1, 2],
    )
    assert second.outcomes.total() == 1 and catalogue.accounts[0].describe().startswith(
        "labels.csv is read as a table, with the levels family > genus > species. Labels: 9, of which 2 as typed."
    )


@pytest.mark.parametrize(
    "content",
    [
        'image,family,species\na,Felidae,Bobcat\nb,Canidae,Coyote\nc,Felidae,"Bobcat,Coyote"\n',
        "image,family,species\na,Felidae,Bobcat\nb,Canidae,Coyote\nc,Felidae,Bobcat and coyote\n",
        "image,family,Species,Species2\na,Felidae,Bobcat,\nb,Canidae,Coyote,\nc,Felidae,Bobcat,Coyote\n",
        "image,family,Species_1,Species_2\na,Felidae,Bobcat,\nb,Canidae,Coyote,\nc,Felidae,Bobcat,Coyote\n",
    ],
)
def test_two_animals_are_no_new_class_and_both_are_kept(content):
    catalogue = read(content)
    assert labels_of(catalogue) == {"a": "Felidae>Bobcat", "b": "Canidae>Coyote", "c": ""}
    assert [thing.path[-1] for thing in catalogue.things[catalogue.images[2]]] == ["Coyote", "Bobcat"]


def test_flags_that_overlap_are_not_classes():
    with pytest.raises(HierMatchError, match="may have several 1s"):
        read("image,healthy,wilted,checked\na,1,0,1\nb,0,1,0\n")


def test_a_burst_is_a_group_and_a_frame_number_or_a_camera_is_only_offered():
    rows = [["image", "species", "burst", "camera"], *([at, "xy"[at // 4], at // 2, at % 2] for at in range(8))]
    write_table("labels.csv", rows)
    assert read().groups.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    write_table(
        "labels.csv", [["image", "species", "sequence", "camera"], *([*row[:2], row[3], "A"] for row in rows[1:])]
    )
    assert read().groups.max() == -1 and sum("--group" in notice for notice in read().problems.notices) == 2


def test_a_capital_sp_and_an_empty_species_column_are_coarse():
    assert labels_of(read("image,genus,species\na,Noctua,Noctua SP\nb,Noctua,comes\n")) == {
        "a": "Noctua",
        "b": "Noctua>comes",
    }
    assert read("image,family,genus,species\na,F,P,\nb,F,L,\n").labels.hierarchy.levels == ("family", "genus")


def test_a_name_with_a_lost_letter_is_an_error():
    assert "row 2: 'M\ufffdwe' has a letter that was lost" in read("image,kind\na,M\ufffdwe\nb,x\n").problems.errors[0]


def test_commands_are_quoted_for_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(errors.os, "name", "nt")
        line = errors.command_line(["fit", "my labels.csv", "R&D.csv", r"a\b"])
    assert line == r'fit "my labels.csv" "R&D.csv" a\b'


def repeated(headings, *rows):
    lines = [f"{at}.jpg,{row}" for at, row in enumerate(rows * 3)]
    return "\n".join([f"image,{headings}", *lines])


@pytest.mark.parametrize(
    ("content", "levels", "first"),
    [
        (repeated("Species ID,Habitat", "fox,wood", "hare,wood", "deer,field", "fox,field"), "Species ID", "fox"),
        (
            repeated("Family,ID", "Apidae,Apis cerana", "Apidae,Apis florea", "V,Vespa orientalis"),
            "Family,ID",
            "Apidae>Apis cerana",
        ),
        (repeated("Species,Checked", *(f"{name},ok" for name in "abcdef"), "a,redo"), "Species", "a"),
        (repeated("Species,Flash", "a,on", "b,off", *(f"{name}," for name in "cdefg")), "Species", "a"),
        (repeated("Family,Class", "Dairy,Cheese", "Dairy,Milk", "Bakery,Cake"), "Family,Class", "Dairy>Cheese"),
        (repeated("category,brand", "A > B > C,x", "A > B > D,y", "A > E > F,x"), "level1,level2,level3", "A>B>C"),
        (repeated("kind,code", "dog,a1", "dog,a2", "cat,b7"), "kind,code", "dog>a1"),
        (repeated("Species,Empty,Human", ",1,0", "fox,0,0", ",0,1"), "Species", "Empty"),
        (repeated("genus,species,identificationQualifier", "Carex,nigra,cf.", "Carex,alba,"), "genus,species", "Carex"),
    ],
)
def test_home_made_tables(content, levels, first):
    catalogue = read(content)
    assert (",".join(catalogue.labels.hierarchy.levels), labels_of(catalogue)["0.jpg"]) == (levels, first)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (repeated("Species,Corrected species", "fox,", "hare,", "fox,Coyote"), "--levels Species"),
        (repeated("label,second label", "a,a", "b,b", "a,b"), "--levels label"),
        (repeated("species,breed", "dog,pug", "dog,beagle", "cat,persian"), "--levels species,breed"),
        (
            "image,product_name,category\n" + "".join(f"{at},Item {at},{'AB'[at % 2]}\n" for at in range(30)),
            "--levels category",
        ),
        ("Dateiname,Art\na.jpg,Fuchs\n", "--image-path {Dateiname}"),
    ],
)
def test_home_made_tables_that_need_a_word(content, flags):
    with pytest.raises(AmbiguousError) as error:
        read(content)
    assert flags.split() in error.value.readings.values()


def test_a_column_of_paths_may_be_named_and_splits_are_found_by_their_values():
    catalogue = read("image,place,subset\na,A > B,train\nb,A > C,test\n", levels=["place"])
    assert labels_of(catalogue) == {"a": "A>B", "b": "A>C"} and catalogue.parts.tolist() == [0, 2]


def test_a_checklist_with_no_headings_says_so():
    write_table("list.csv", [["Canidae", "Vulpes vulpes"], ["Mustelidae", "Meles meles"]])
    with pytest.raises(HierMatchError, match="Add a first row"):
        read("image\na\n", taxonomy="list.csv")
