from pathlib import Path

import openpyxl
import pytest

import hiermatch_mm
from hiermatch_mm.apis import advising
from hiermatch_mm.labels import read_catalogue
from tests.support.photos import LEVELS, TINY, hiermatch, labels_of, table, write_animals, write_table


@pytest.mark.parametrize("taxonomy", ["taxonomy.csv", None])
def test_suggestions_are_filled_in_and_fitted(tmp_path, taxonomy):
    truth = write_animals(tmp_path)
    rows = table("labels.csv")
    for row in rows:  # no lynx has its species
        row["species"] *= row["genus"] != "Lynx"
    write_table("labels.csv", [rows[0].keys(), *(row.values() for row in rows)])
    write_table("taxonomy.csv", [LEVELS, *set(truth.values())])
    settings = TINY | {"taxonomy": taxonomy, "overwrite": True}
    hiermatch_mm.fit("labels.csv", "model", **settings)
    before = sum(bool(row["species"]) for row in rows)

    hiermatch("suggest", "model", "labels.csv", "-n", 6, "--out", "todo.csv")
    todo, known = table("todo.csv"), {row["image"]: row for row in rows}
    assert len({row["image"] for row in todo}) == 6 and any(truth[row["image"]][1] == "Lynx" for row in todo)
    assert [row["ask_about"] for row in todo] == sorted(truth[row["image"]][0] for row in todo)
    for row in todo:
        assert row["species"] == "" and row["family"] == known[row["image"]]["family"] and "%)" in row["candidates"]
        row["species"] = truth[row["image"]][-1]
    write_table("todo.csv", [todo[0].keys(), *(row.values() for row in todo)])
    hiermatch("suggest", "model", "labels.csv", "--out", "todo.csv", code=1)
    refitted = hiermatch_mm.fit(["labels.csv", "todo.csv"], "model", **settings)
    assert refitted.meta.labelled[-1] == before + 6


@pytest.mark.filterwarnings("ignore::hiermatch_mm.apis.Notice")
def test_wrong_labels_rank_first(tmp_path, capsys):
    write_animals(tmp_path)
    text = Path("truth.csv").read_text()
    text = text.replace("0_3.png,Felidae,Panthera,leo", "0_3.png,Felidae,Panthera,onca")
    Path("truth.csv").write_text(text.replace("3_5.png,Canidae,Canis,lupus", "3_5.png,Felidae,,"))
    hiermatch_mm.fit("truth.csv", "model", **TINY)
    hiermatch("audit", "model", "truth.csv", "--out", "audit.csv")
    ranked = table("audit.csv")
    found = {row["image"]: (row["looks_like"], row["source"]) for row in ranked[:2]}
    assert len(ranked) == 60 and "For 2 of 60 labels" in capsys.readouterr().out
    assert found == {
        "photos/0_3.png": ("Felidae > Panthera > leo", "truth.csv, row 5"),
        "photos/3_5.png": ("Canidae", "truth.csv, row 43"),
    }


@pytest.mark.filterwarnings("ignore::hiermatch_mm.apis.Notice")
def test_a_workbook_has_thumbnails_and_lists_and_its_answers_replace_older_labels(tmp_path):
    truth = write_animals(tmp_path)
    hiermatch_mm.fit("labels.csv", "model", **TINY)
    hiermatch("suggest", "model", "labels.csv", "-n", 30, "--out", "todo.xlsx")
    before = labels_of(read_catalogue(["labels.csv"]))
    assert labels_of(read_catalogue(["labels.csv", "todo.xlsx"])) == before
    book = openpyxl.load_workbook("todo.xlsx")
    sheet, choices = book["photos"], [row[0] for row in book["classes"].values]
    (listed,) = sheet.data_validations.dataValidation
    assert (len(sheet._images), str(listed.sqref), listed.formula1) == (30, "B2:B31", "classes!$A$1:$A$11")
    assert set(choices) == {" > ".join(path[:depth]) for path in truth.values() for depth in (1, 2, 3)}
    for row in sheet.iter_rows(min_row=2):
        row[1].value, before[row[4].value] = "Canidae > =1+1 > <b>x</b>", "Canidae>=1+1><b>x</b>"
    book.save("todo.xlsx")
    assert labels_of(read_catalogue(["labels.csv", "todo.xlsx"])) == before


@pytest.mark.filterwarnings("ignore::hiermatch_mm.apis.Notice")
def test_an_audit_learns_from_unlabelled_photos_but_neither_lists_them_nor_minds_bad_ones(tmp_path, monkeypatch):
    write_animals(tmp_path)
    model, sizes, doubt = hiermatch_mm.fit("labels.csv", "model", **TINY), [], advising.find_label_issues
    monkeypatch.setattr(
        advising, "find_label_issues", lambda head, some: sizes.append(len(some.labels)) or doubt(head, some)
    )
    (tmp_path / "photos/0_3.png").write_text("no image")
    suspects = hiermatch_mm.audit(model, "labels.csv")
    assert sizes == [59] and len(suspects) == 45 and all(found.label for found in suspects)
