"""What the page writes, and what `fit` makes of it."""

import os
import random
import shutil
from pathlib import Path

import pytest

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels import read_catalogue
from hiermatch_mm.web.ledger import Ledger
from hiermatch_mm.web.page import open_page
from tests.support.page import Client, client
from tests.support.photos import ANIMALS, LEVELS, TINY, contents, labels_of, photo, table, write_animals, write_table

pytestmark = pytest.mark.filterwarnings("ignore::hiermatch_mm.apis.Notice")
LION, JAGUAR, LYNX, WOLF, ODD = ANIMALS


@pytest.fixture(autouse=True)
def truth(tmp_path):
    return write_animals(tmp_path)


def fitted_labels(first="labels.csv", **reading):
    found = labels_of(read_catalogue([first, "new.csv"], **reading))
    return {image.removeprefix("photos/"): label for image, label in found.items()}


def test_each_kind_of_decision_reaches_fit_and_no_input_is_written():
    before = contents("photos") | {"labels": Path("labels.csv").read_bytes()}
    with client(learning=False) as page:
        page.decide("0_3.png", *LION)
        page.decide("4_3.png", *ODD)
        page.decide("1_3.png", "felidae")
        page.decide("0_0.png", *WOLF, picked="")
        page.decide("0_1.png", *LION[:2], picked="")
        page.decide("0_2.png", kind="skip")
        page.decide("2_0.png", kind="unusable")
        page.decide("3_3.png", "Canidae", "Vulpes", "vulpes")
    found = fitted_labels(images=".")
    assert [found[f"{name}.png"] for name in ("0_3", "4_3", "1_3", "0_0", "0_1", "0_2", "3_3")] == [
        *(">".join(LION), ">".join(ODD), "Felidae", ">".join(WOLF), "Felidae>Panthera", "Felidae"),
        "Canidae>Vulpes>vulpes",
    ]
    assert "2_0.png" not in found and table("new.csv")[1]["genus"] == "'=1+1"
    assert before == contents("photos") | {"labels": Path("labels.csv").read_bytes()}


def test_a_coarse_label_gives_way_to_a_finer_one_in_the_first_file():
    with client(learning=False) as page:
        page.decide("0_3.png", "Felidae")
    assert fitted_labels("truth.csv")["0_3.png"] == ">".join(LION)


def test_a_class_may_be_added_to_a_taxonomy():
    write_table("taxonomy.csv", [LEVELS, *ANIMALS, ["Blank"]])
    with client(learning=False, taxonomy="taxonomy.csv") as page:
        page.decide("3_3.png", "Blank", "Snow")
    catalogue = read_catalogue(["labels.csv", "new.csv"], taxonomy="taxonomy.csv")
    assert catalogue.labels.hierarchy.sizes[-1] == 6 and labels_of(catalogue)["photos/3_3.png"] == "Blank>Snow>Snow"
    assert "new.csv adds 1 classes to the taxonomy, such as Blank > Snow." in catalogue.problems.notices


@pytest.mark.parametrize("source", ["photos", "list.csv"])
def test_a_tree_grows_from_nothing(source, truth):
    write_table("list.csv", [["image"], *([name] for name in truth)])
    with client(source) as page:
        assert page("photo")["candidates"] == []
        page.decide("0_0.png", "Cat")
        page.learn()
        page.decide("3_0.png", "Dog", "Wolf")
        page.decide("0_1.png", "Cat", "Lion")
        page.learn()
    with client(source) as page:
        assert page("photo", photo=page.row("3_5.png"), picked="hard")["candidates"][0]["id"] == page.node(
            "Dog", "Wolf"
        )
        page.decide("0_2.png", "Cat", "Lion", "Cub")
    found = {name: label for name, label in fitted_labels(source).items() if label}
    assert found == {"0_0.png": "Cat", "0_1.png": "Cat>Lion", "0_2.png": "Cat>Lion>Cub", "3_0.png": "Dog>Wolf>Wolf"}


@pytest.mark.parametrize("seed", range(4))
def test_any_decisions_and_undos_are_the_same_after_a_restart(seed, truth):
    """Against a plain dictionary of labels, with a stack of its copies for undoing."""
    rng, paths = random.Random(seed), [path[:depth] for path in ANIMALS for depth in (1, 2, 3)]
    states, actions = [labels_of(read_catalogue(["labels.csv"]))], []
    with client(learning=False) as page:
        for _ in range(60):
            name, path, kind = rng.choice(list(states[-1])), rng.choice(paths), rng.choice("lllgsuzz")
            state = dict(states[-1])
            if kind == "z":
                if actions:
                    assert page("undo", action=actions.pop()) == {"kept": 0}
                    states.pop()
                continue
            if kind == "g":
                other = rng.choice([other for other in state if other != name])
                done = page("confirm", names=path, ticked=[page.shown(name)], unticked=[page.shown(other)])
                state[name] = state[name] if state[name].startswith(">".join(path)) else ">".join(path)
            elif kind == "l":
                done, state[name] = page.decide(name, *path, picked=""), ">".join(path)
            else:
                done = page.decide(name, kind="skip" if kind == "s" else "unusable")
                state = {key: label for key, label in state.items() if kind == "s" or key != name}
            states.append(state)
            actions.append(done["action"])
        waiting = {image for image, waits in zip(page.session.images, page.session.waiting(0), strict=True) if waits}
    assert labels_of(read_catalogue(["labels.csv", "new.csv"])) == states[-1]
    with client(learning=False) as page:
        assert waiting == {
            image for image, waits in zip(page.session.images, page.session.waiting(0), strict=True) if waits
        }


def test_an_undone_class_is_gone():
    with client(learning=False) as page:
        page("undo", action=page.decide("0_3.png", "Felidae", "Felis", "CATUS")["action"])
        assert page("search", text="catus")["classes"] == []
        page.decide("0_3.png", "Felidae", "Felis", "catus")
    assert table("new.csv")[0]["species"] == "catus"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["Felidae", "", "x"], "no gap"),
        (["a", "b", "c", "d"], "at most 3 levels"),
        (["Felidae", "sp."], "means unknown"),
        (["Felidae", "Panthera", "cf. leo"], "would be read as 'Felidae > Panthera'"),
        (["Felidae", "Felidae", "kitten"], "would be read as"),
        (["#REF!"], "spreadsheet's error"),
    ],
)
def test_a_class_that_fit_would_misread_is_refused(names, cause):
    with client(learning=False) as page:
        assert cause in page.decide("0_3.png", *names)["error"]
    assert not Path("new.csv").exists()


def test_two_tabs_get_other_photos_and_neither_overturns_the_other_unseen():
    with client() as page:
        first, second = (page("photo", tab) for tab in ("one", "two"))
        assert not {first["photo"]["id"], *first["next"]} & {second["photo"]["id"], *second["next"]}
        stale = {"photo": page.shown("0_3.png"), "kind": "label", "picked": "hard"}
        coarse = page("decide", "one", names=LION[:1], **stale)
        assert page("decide", "two", names=WOLF, **stale) == {"clashes": [page.row("0_3.png")]}
        assert not page("decide", "two", names=LION, **stale)["clashes"]
        assert page("undo", "one", action=coarse["action"]) == {"kept": 1}
        with pytest.raises(HierMatchError, match="Another `hiermatch label` is writing"):
            Ledger(Path("new.csv"), [])
    assert fitted_labels()["0_3.png"] == ">".join(LION)


def test_a_decision_that_cannot_be_saved_is_not_taken(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with client(learning=False) as page:
        page.decide("0_3.png", *LION)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            assert "No space left" in page.decide("1_3.png", *JAGUAR)["error"]
        assert page("status")["decided"] == 1
        page.decide("2_3.png", *LYNX)
    assert [row["species"] for row in table("new.csv")] == ["leo", "rufus"]


def test_a_users_edits_are_kept(tmp_path):
    with client(learning=False) as page:
        page.decide("4_3.png", *ODD)
        rows = [{**table("new.csv")[0], "notes": "ask; twice"}]
        write_table("new.csv", [rows[0].keys(), rows[0].values()], delimiter=";")
        assert "Another program has changed" in page.decide("1_3.png", *JAGUAR)["error"]
    shutil.copytree(tmp_path, moved := tmp_path.with_name(f"{tmp_path.name}-moved"))
    os.chdir(moved)
    with client(learning=False) as page:
        page.decide("1_3.png", *JAGUAR)
        page.decide("4_3.png", *ODD[:2])
    assert [(row["genus"], row["notes"]) for row in table("new.csv")] == [("'=1+1", "ask; twice"), ("Panthera", "")]


@pytest.mark.parametrize(("out", "cause"), [("labels.csv", "is an input"), ("truth.csv", "it is left as it is")])
def test_no_other_file_is_taken_for_the_output(out, cause):
    before = contents(".")
    with pytest.raises(HierMatchError, match=cause):
        Ledger(Path(out), ["labels.csv"])
    assert contents(".") == before


def test_being_less_sure_in_the_queue_keeps_a_finer_label():
    with client(learning=False) as page:
        page.decide("0_6.png", "Felidae")
    assert fitted_labels()["0_6.png"] == "Felidae>Panthera"


@pytest.mark.parametrize(
    ("rows", "reading", "photo_name", "names"),
    [
        ([["image", "kind"], ["a", "x"], ["b", ""]], {"image_path": "in/{image}.png"}, "in/b.png", ["x"]),
        ([["image", "kind"], ["in/a.png", "x"], ["in/b.png", ""]], {}, "in/b.png", ["c|d >5 mm"]),
        ([["image", "kind"], ["b.png", "x"]], {"images": "in"}, "in/site/b.png", ["y"]),
        ([["image", "kind"], ["b.png", "x"]], {"images": "in"}, "in/caf\udce9.png", ["Möwe"]),
        (
            [["image", "label"], ["in/a.png", "leo"], ["in/b.png", ""]],
            {"taxonomy": "tree.csv"},
            "in/b.png",
            ["B", "leo"],
        ),
    ],
)
def test_a_decision_is_read_back_as_it_was_made(rows, reading, photo_name, names):
    for name in ("in/a.png", "in/b.png", "in/site/b.png", "in/caf\udce9.png"):
        photo(name)
    write_table("tree.csv", [["kind", "product"], ["A", "leo"]]), write_table("first.csv", rows)
    with open_page(["first.csv"], Path("in/site/new.csv"), reading=reading, **TINY) as opened:
        page, before = Client(opened), labels_of(read_catalogue(["first.csv"], **reading))
        page.decide(photo_name, *names)
    assert labels_of(read_catalogue(["first.csv", "in/site/new.csv"], **reading)) == before | {
        photo_name: ">".join(names)
    }


@pytest.mark.parametrize("order", [["new.csv", "todo.csv"], ["todo.csv", "new.csv"]])
def test_an_unanswered_suggestion_leaves_a_correction_alone(order):
    write_table("todo.csv", [["image", *LEVELS, "ask_about", "candidates"], ["photos/0_2.png", "Felidae"]])
    with client(learning=False) as page:
        page.decide("0_2.png", *WOLF)
    assert labels_of(read_catalogue(["labels.csv", *order]))["photos/0_2.png"] == ">".join(WOLF)


def test_a_table_whose_decisions_were_all_undone_changes_nothing():
    with client(learning=False) as page:
        page("undo", action=page.decide("0_3.png", *LION)["action"])
    assert labels_of(read_catalogue(["labels.csv", "new.csv"])) == labels_of(read_catalogue(["labels.csv"]))
