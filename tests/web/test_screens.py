"""What the screens offer, and how the learner follows the labels."""

from pathlib import Path

import numpy as np
import pytest

import hiermatch_mm
from hiermatch_mm.files import read_json
from hiermatch_mm.structures import LabelTable
from hiermatch_mm.web import advice
from tests.support.page import client
from tests.support.parts import tree
from tests.support.photos import ANIMALS, LEVELS, TINY, photo, table, write_animals, write_table

pytestmark = pytest.mark.filterwarnings("ignore::hiermatch_mm.apis.Notice")
LION, JAGUAR, LYNX, WOLF, ODD = ANIMALS


@pytest.fixture(autouse=True)
def truth(tmp_path):
    return write_animals(tmp_path)


def names(tiles):
    return [tile["name"] for tile in tiles]


@pytest.mark.extra
def test_the_queue_offers_each_open_photo_once_with_its_class_first(truth):
    with client() as page:
        seen, announced = [], None
        while shown := (view := page("photo"))["photo"]:
            assert announced in (None, [shown["id"]]) and view["why"]
            first, path = view["candidates"][0], truth[f"photos/{shown['name']}"]
            assert first["id"] == page.node(*path) == page.session.labels[first["example"]]
            page.learn()
            assert [page("photo")[key] for key in ("photo", "next")] == [shown, view["next"]]
            page.decide(shown["name"], *path, picked=view["picked"])
            seen, announced = [*seen, shown["name"]], view["next"]
    assert sorted(seen) == sorted(Path(row["image"]).name for row in table("labels.csv") if not row["species"])


def test_a_branch_keeps_to_its_photos_and_gets_those_that_others_passed_on():
    with client() as page:
        page.decide("3_3.png", "Canidae")
        page.learn()
        seen, branch = [], page.node("Canidae", "Canis")
        while shown := (view := page("photo", branch=branch))["photo"]:
            seen.append(shown["name"])
            page.decide(shown["name"], kind="skip", branch=branch)
        assert sorted(seen) == sorted(f"3_{number}.png" for number in (2, 3, 6, 7, 10, 11)) and view["passed"] == 6
        page("again", branch=branch)
        assert page("photo", branch=branch)["photo"]


def test_a_grid_holds_the_photos_that_its_class_would_be_news_for():
    with client() as page:
        view = page("grid", node=page.node("Canidae"))
        assert sorted(names(view["tiles"])) == sorted(f"{kind}_{n}.png" for kind in (3, 4) for n in (3, 7, 11))
        page("confirm", node=view["class"]["id"], ticked=view["tiles"][1:], unticked=view["tiles"][:1])
    with client() as page:
        assert page("grid", node=page.node("Canidae"))["tiles"] == []
        assert page("grid", depth=1)["class"]["id"] == page.node("Felidae")
        assert page("progress")["levels"][0] == {"name": "family", "labels": 45 + 5}
        assert "unticked" in page("photo", photo=view["tiles"][0]["id"], picked="hard")["why"]


def test_review_finds_a_wrong_label_and_a_class_that_nobody_has_named():
    Path("labels.csv").write_text(
        Path("labels.csv").read_text().replace("0_4.png," + ",".join(LION), "0_4.png," + ",".join(WOLF))
    )
    for number in range(8):
        photo(f"photos/new_{number}.png", (30, 200, 30), seed=900 + number)
    with client(images=".") as page:
        view = page("review")
        assert [(doubt["photo"]["name"], doubt["rival"]["id"]) for doubt in view["doubts"]] == [
            ("0_4.png", page.node(*LION))
        ]
        assert [sorted(names(tiles)) for tiles in view["clusters"]] == [[f"new_{number}.png" for number in range(8)]]
        page.decide("0_4.png", *WOLF, picked="")
        page.learn()
        assert page("review")["doubts"] == []


def test_the_score_is_the_one_that_fit_gives_and_grids_do_not_count():
    with client() as page:
        before = page("progress")["score"]
        view = page("grid", node=page.node(*WOLF))
        page("confirm", node=view["class"]["id"], ticked=view["tiles"], unticked=[])
        assert page("model") == {}
        page.learn()
        after = page("progress")
    written = read_json(Path("new_model/metrics.json"))["val"]
    assert before["held_out"] == after["score"]["held_out"] == written["images"] == 30
    assert after["score"]["top1"] == pytest.approx(written["top1"]) and len(after["history"]) == 2
    assert after["model"]["state"] == "written" and after["folder"]["exists"]
    with client(learning=False) as page:
        assert page("progress")["history"] == after["history"]


@pytest.mark.parametrize("recipe", [TINY, {"recipe": "scratch", "steps": 2, "image_size": 8}])
def test_labels_from_grids_alone_claim_no_score(recipe, truth):
    with client("photos", learning=False) as page:
        for path in ANIMALS:
            page("confirm", names=path, ticked=[page.shown(name) for name in truth if truth[name] == path], unticked=[])
    hiermatch_mm.fit(["photos", "new.csv"], "model", **recipe)
    assert "top1" not in read_json(Path("model/metrics.json")).get("val", {})


def test_the_random_sample_takes_in_what_other_screens_have_labelled(truth):
    with client("photos", learning=False) as page:
        order = [f"photos/{Path(page.session.images[row]).name}" for row in page.session.order]
        for name in (order[0], order[1], order[5]):
            page("confirm", names=truth[name], ticked=[page.shown(name)], unticked=[])
        view = page("photo")
        assert (view["photo"]["id"], view["picked"]) == (page.row(order[2]), "random")
        page.decide(order[2], *truth[order[2]], picked="random")
    assert {row["image"] for row in table("new.csv") if row["picked"] == "random"} == set(order[:3])


def test_search_takes_any_part_of_a_name():
    write_table("taxonomy.csv", [[*LEVELS, "common_name"], *([*path, "Löwe" * (path == LION)] for path in ANIMALS)])
    with client(learning=False, taxonomy="taxonomy.csv") as page:

        def found(text):
            return [view["path"][-1]["name"] for view in page("search", text=text)["classes"]]

        assert (found("UFU"), found("lowe"), found("panth on"), found("<b>")) == (
            ["rufus"],
            ["leo"],
            ["onca"],
            ["<b>x</b>"],
        )
        assert found("l") == ["Lynx", "leo", "lupus", "Felidae"]


def test_it_is_usable_while_embedding_and_leaves_out_what_cannot_be_read():
    Path("photos/0_3.png").write_bytes(b"")
    with client(learning=False) as page:
        assert page("status")["embedded"] == 0 and page("photo")["photo"]
        page.page.learner.load()
        page.learn()
        assert (page("status")["embedded"], page("progress")["unreadable"]) == (60, 1)
        assert "0_3.png" not in names(page("grid", node=page.node("Felidae"))["tiles"])
        assert page.http.get(f"photos/{page.row('0_3.png')}/small").text == "the file is empty"


def test_test_photos_are_never_shown_and_validation_photos_only_score(truth):
    parts = {0: "test", 1: "val", 2: "train", 3: "train"}
    rows = ([name, *path, parts[number % 4]] for number, (name, path) in enumerate(truth.items()))
    write_table("labels.csv", [["image", *LEVELS, "split"], *rows])
    with client() as page:
        assert (len(page.session.images), page("progress")["score"]["held_out"]) == (45, 15)
        assert "no such photo" in page.decide("0_1.png", *WOLF)["error"]


def test_a_bounded_refit_keeps_every_class_and_some_unlabelled_photos(monkeypatch):
    monkeypatch.setattr(advice, "_FITTED", 40)
    labels = LabelTable.from_finest(tree(2, 2), np.repeat([0, 1, 2, 3, -1], [500, 50, 5, 1, 500]))
    kept = labels.take(advice.sample_to_fit(labels, np.arange(len(labels))))
    assert (len(kept), kept.per_class()[-1].tolist()) == (40, [12, 12, 5, 1])


@pytest.mark.parametrize(("finest", "waiting"), [("species", 3), ("product", 1)])
def test_a_branch_without_children_can_be_divided(finest, waiting):
    rows = [[f"photos/0_{at}.png", name, ""] for at, name in enumerate(["Cats", "Cats", "Dogs", "Dogs", "Blank"])]
    write_table("labels.csv", [["image", "family", finest], *rows])
    with client(learning=False, levels=["family", finest]) as page:
        page.decide("0_0.png", "Cats", "Lion")
        assert page.session.waiting(0).sum() == waiting
        assert page("photo", branch=page.node("Dogs"))["photo"]["label"] == ["Dogs"]
