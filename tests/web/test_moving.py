"""No decision is lost, or goes to another photo, when files move or a spreadsheet saves the table."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from hiermatch_mm.errors import HierMatchError, Notice
from hiermatch_mm.labels import read_catalogue
from hiermatch_mm.web.page import open_page
from tests.support.photos import TINY, table, write_table
from tests.support.runs import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::hiermatch_mm.errors.Notice")
DECIDED = {0: "cat>lion", 1: "cat", 2: "dog>wolf"}


@pytest.fixture(autouse=True)
def project(tmp_path):
    """These are the photos of the fixture's table, which release 0.2.0 wrote."""
    Path("project/photos").mkdir(parents=True)
    os.chdir("project")
    for number in range(6):
        draw(f"photos/{number}.png", number)
    write_table("classes.csv", [["kind", "sort"], ["cat", "lion"], ["cat", "lynx"], ["dog", "wolf"]])


def draw(path, number):
    Image.new("RGB", (8, 8), (40 * number, 0, 0)).save(path)


def page(out="labels/new.csv"):
    return open_page(["photos"], Path(out), reading={"taxonomy": "classes.csv"}, **TINY)


def decide(opened, numbers=DECIDED):
    session = opened.session
    for number, label in numbers.items():
        row = next(row for row, image in enumerate(session.images) if number_of(image) == number)
        session.label(row, session.tree.find(label.split(">")), "hard", 0)


def number_of(image):
    return Image.open(image).getpixel((0, 0))[0] // 40


def by_content(out="labels/new.csv", photos=6, **reading):
    """The labels by what each photo shows."""
    catalogue = read_catalogue(["photos", out], **reading)
    assert not catalogue.problems.errors and len(catalogue.images) == photos
    given = catalogue.labels.as_given()
    return {
        number_of(image): ">".join(given.path(row)) for row, image in enumerate(catalogue.images) if given.path(row)
    }


def swap():
    os.rename("photos/0.png", "photos/x.png"), os.rename("photos/2.png", "photos/0.png")
    os.rename("photos/x.png", "photos/2.png")


MOVES = {
    "moved": lambda: os.chdir(shutil.move(Path.cwd(), Path.cwd().with_name("moved"))),
    "copied": lambda: os.chdir(shutil.copytree(".", "../copy")),
    "renamed": lambda: [path.rename(path.with_stem(f"x{path.stem}")) for path in list(Path("photos").iterdir())],
    "swapped": swap,
}


@pytest.mark.parametrize("move", MOVES)
def test_decisions_follow_their_photos(move):
    with page() as opened:
        decide(opened)
    MOVES[move]()
    assert by_content(taxonomy="classes.csv") == DECIDED
    with page() as opened:
        assert len(opened.session.marks) == 3
        decide(opened, {3: "cat>lynx"})
    assert [number_of(Path("labels", row["image"])) for row in table("labels/new.csv")] == [0, 1, 2, 3]


def test_a_replaced_photo_inherits_nothing_and_the_old_decision_waits():
    with page() as opened:
        decide(opened)
    os.rename("photos/0.png", "away.png"), draw("photos/0.png", 6)
    assert by_content() == {1: "cat", 2: "dog>wolf"}
    with pytest.warns(Notice, match="1 photos have changed"), page() as opened:
        decide(opened, {6: "cat>lynx"})
    os.rename("away.png", "photos/back.png")
    assert by_content(photos=7) == DECIDED | {6: "cat>lynx"}


@pytest.mark.parametrize("paths", ["relative", "in a copy", "in a moved folder"])
def test_a_table_of_version_1_opens_whole(paths):
    text = (FIXTURES / "decisions_v1.csv").read_text()
    Path("new.csv").write_text(text if paths == "relative" else text.replace("photos/", f"{Path.cwd()}/photos/"))
    if paths != "relative":
        MOVES["copied" if paths == "in a copy" else "moved"]()
    assert by_content("new.csv", photos=5) == DECIDED
    with page("new.csv") as opened:
        decide(opened, {5: "cat>lynx"})
    rows = table("new.csv")
    assert [row["decision"] for row in rows] == ["labelled", "labelled", "skipped", "labelled", "unusable", "labelled"]
    assert rows[2]["ruled_out"] == "dog > wolf" and all(row["photo_id"] for row in rows)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("edit", ["notes between", "reversed", "empty columns"])
def test_a_spreadsheets_edits_change_no_label(version, edit):
    shutil.copy(FIXTURES / "decisions_v1.csv", "new.csv")
    if version == 2:
        with page("new.csv") as opened:
            decide(opened, {0: "cat>lion"})
    rows = table("new.csv")
    rows = [list(rows[0]), *(list(row.values()) for row in rows)]
    if edit == "notes between":
        rows = [[*row[:3], note, *row[3:]] for row, note in zip(rows, ["notes", "blurry", *[""] * 5], strict=True)]
    write_table("new.csv", [row[::-1] if edit == "reversed" else row + [""] * 2 * ("empty" in edit) for row in rows])
    assert by_content("new.csv", photos=5) == DECIDED
    os.chmod("new.csv", 0o640)
    with page("new.csv") as opened:
        decide(opened, {5: "cat>lynx"})
    assert by_content("new.csv", photos=5) == DECIDED | {5: "cat>lynx"}
    assert os.name == "nt" or os.stat("new.csv").st_mode & 0o777 == 0o640


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_stale_copy_loses_no_decision(goes_on):
    with pytest.warns(Notice, match="new_rescued_1.csv"), page() as opened:
        decide(opened, {0: DECIDED[0]})
        stale = Path("labels/new.csv").read_bytes()
        decide(opened)
        Path("labels/new.csv").write_bytes(stale)
        if goes_on:
            with pytest.raises(HierMatchError, match=r"All decisions so far are in .*new_rescued_1\.csv"):
                decide(opened, {3: "cat>lynx"})
    assert by_content("labels/new_rescued_1.csv") == DECIDED and Path("labels/new.csv").read_bytes() == stale


def test_a_stale_copy_that_comes_before_any_save_loses_no_earlier_decision():
    with page() as opened:
        decide(opened, {0: DECIDED[0]})
        stale = Path("labels/new.csv").read_bytes()
        decide(opened)
    with pytest.warns(Notice, match="new_rescued_1.csv"), page():
        Path("labels/new.csv").write_bytes(stale)
    assert by_content("labels/new_rescued_1.csv") == DECIDED


def test_a_project_that_moves_under_the_page_is_not_made_again(tmp_path):
    with page() as opened:
        decide(opened)
        MOVES["moved"]()
        with pytest.raises(HierMatchError, match="has been moved"):
            opened.session.skip(3, 0)
    assert not (tmp_path / "project").exists() and by_content() == DECIDED


def test_a_newer_table_is_refused():
    with page() as opened:
        decide(opened)
    Path("labels/new.csv").write_text(Path("labels/new.csv").read_text().replace("v2:", "v3:"))
    with pytest.raises(HierMatchError, match="newer release"):
        by_content()


def test_a_brief_lock_does_not_fail_a_save(monkeypatch):
    attempts, replace = [], os.replace

    def locked_once(*paths):
        attempts.append(paths)
        if len(attempts) == 1:
            raise PermissionError(13, "in use")
        replace(*paths)

    with page() as opened:
        monkeypatch.setattr(os, "replace", locked_once)
        decide(opened)
    assert by_content() == DECIDED


@pytest.mark.parametrize("old", ["level1,level2", "kind,type"])
@pytest.mark.parametrize("version", [1, 2])
def test_levels_may_be_given_other_names(old, version):
    Path("new.csv").write_text((FIXTURES / "decisions_v1.csv").read_text().replace("kind,sort", old))
    if version == 2:
        with open_page(["photos"], Path("new.csv"), **TINY) as opened:
            decide(opened, {0: "cat>lion"})
    with page("new.csv") as opened:
        decide(opened, {5: "cat>lynx"})
    assert by_content("new.csv", photos=5, taxonomy="classes.csv") == DECIDED | {5: "cat>lynx"}


def test_version_1_may_have_any_levels_and_a_photo_id_of_its_own():
    lines = (FIXTURES / "decisions_v1.csv").read_text().replace("kind,sort", "animal,age").splitlines()
    Path("new.csv").write_text("\n".join(f"{line},{'A17' if at else 'Photo ID'}" for at, line in enumerate(lines)))
    with open_page(["photos"], Path("new.csv"), **TINY) as opened:
        decide(opened, {0: "cat>lion"})
    assert by_content("new.csv", photos=5) == DECIDED and table("new.csv")[0]["your photo_id"] == "A17"


def test_a_deleted_photos_decision_goes_to_no_other_camera():
    Path("photos/A/100MEDIA").mkdir(parents=True), Path("photos/B/100MEDIA").mkdir(parents=True)
    draw("photos/B/100MEDIA/1.png", 6)
    Path("new.csv").write_text("image,kind,decision,picked,ruled_out,passed_in\nphotos/A/100MEDIA/1.png,fox,,,,")
    catalogue = read_catalogue(["photos", "new.csv"], folders="unlabelled")
    assert [Path(catalogue.images[row]).parts[-3] for row in catalogue.labels.labelled(0)] == ["A"]


def test_deleting_an_unusable_copy_or_a_replaced_photo_harms_nothing():
    shutil.copy("photos/3.png", "photos/spare.png")
    with page() as opened:
        decide(opened)
        opened.session.discard(6)
    draw("photos/0.png", 6)
    with page() as opened:
        decide(opened, {6: "cat>lynx"})
    os.remove("photos/spare.png"), os.remove("photos/0.png")
    with page() as opened:
        assert any(image.endswith("3.png") for image in opened.session.images) and len(opened.session.ledger.rows) == 5
