import csv
import io
import unicodedata
from pathlib import Path

import openpyxl
import pytest

from hiermatch_mm.apis import check
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels import read_catalogue, records, tree
from hiermatch_mm.labels.tables import cells
from tests.support.photos import labels_of, photo, read, write_table

ROWS = [
    ["image", "family", "genus", "species"],
    ["a.jpg", "Félidae", "Panthera", "leo"],
    ["b.jpg", "Félidae", "Panthera", "onca, spotted"],
    ["c.jpg", "Félidae", "Panthera", ""],
    ["d.jpg", "Canidae", "Canis", "lupus"],
    ["e.jpg", "Canidae", "", ""],
    ["f.jpg", "", "", ""],
]
EXPECTED = {row[0]: ">".join(filter(None, row[1:])) for row in ROWS[1:]}
HEAD = "image,family,genus,species\n"
TAXONOMY = 'family,genus,species\nFélidae,Panthera,leo\nFélidae,Panthera,"onca, spotted"\nCanidae,Canis,lupus\n'


def text(rows=ROWS, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue()


def workbook(rows=ROWS, change=lambda sheet: None):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append([cell if cell != "" else None for cell in row])
    change(book.active)
    book.save(out)
    return out.getvalue()


@pytest.fixture
def taxonomy():
    Path("taxonomy.csv").write_text(TAXONOMY, encoding="utf-8")
    return "taxonomy.csv"


SAME = {
    "clean": text(),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "no last newline": text().rstrip(),
    "bom": text().encode("utf-8-sig"),
    "windows-1252": text().encode("cp1252"),
    "utf-16": text(delimiter="\t").encode("utf-16"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "empty rows": text([[], *ROWS[:3], ["", "", "", ""], [], *ROWS[3:], [" "]]),
    "title": text([["Images"], ["Camera traps", "2024"], [], *ROWS]),
    "sep line": "sep=;\n" + text(delimiter=";"),
    "short rows": text([[cell for cell in row if cell] for row in ROWS]),
    "trailing commas": text([[*row, "", ""] for row in ROWS]),
    "repeated header": text([*ROWS[:3], ROWS[0], *ROWS[3:]]),
    "spaces": text([[f" {cell}\u00a0" for cell in row] for row in ROWS]),
    "decomposed accents": unicodedata.normalize("NFD", text()),
    "shuffled": text([ROWS[0], *ROWS[:0:-1]]),
    "fine to coarse": text([row[::-1] for row in ROWS]),
    "other name": text([["File Name", *ROWS[0][1:]], *ROWS[1:]]),
    "extra columns": text([["", *ROWS[0], "site", "date"], *([at, *row, "A", at] for at, row in enumerate(ROWS[1:]))]),
    "empty rank": text([[*row[:2], "subfamily" * (row is ROWS[0]), *row[2:]] for row in ROWS]),
    "unknown rank": text([[*row[:2], "subfamily" if row is ROWS[0] else "NA", *row[2:]] for row in ROWS]),
    "unknown words": text(
        [
            [cell or word for cell in row]
            for row, word in zip(ROWS, ["-", "-", "-", "SP.", "-", "n/a", "Unknown"], strict=True)
        ]
    ),
    "xlsx": workbook(),
    "xlsx with a title": workbook([["Survey"], [], *ROWS]),
    "xlsx with merged cells": workbook(change=lambda sheet: sheet.merge_cells("C2:C4")),
}


@pytest.mark.parametrize("form", SAME)
def test_ordinary_ways_of_saving_read_alike(form):
    catalogue = read(SAME[form], "labels.xlsx" if "xlsx" in form else "labels.csv")
    assert labels_of(catalogue) == EXPECTED
    assert catalogue.labels.hierarchy == read(text()).labels.hierarchy


def test_paths_and_bare_names_give_the_same_tree(taxonomy):
    hierarchy = read(text()).labels.hierarchy
    paths = text([["path", "label"], *([image, label.replace(">", " > ")] for image, label in EXPECTED.items())])
    names = text([["path", "label"], *([image, label.split(">")[-1]] for image, label in EXPECTED.items())])
    for catalogue in (read(paths, levels=ROWS[0][1:]), read(paths, taxonomy=taxonomy), read(names, taxonomy=taxonomy)):
        assert (labels_of(catalogue), catalogue.labels.hierarchy) == (EXPECTED, hierarchy)
    assert read(paths).labels.hierarchy.levels == ("level1", "level2", "level3")


def test_unknown_words_are_counted_and_can_be_changed():
    content = HEAD + "a,F,G,s\nb,F,G,NaN\nc,F,?,spp.\nd,F,G,G sp.\ne,F,G,tbd\nf,NA,NA,NA\n"
    assert list(labels_of(read(content)).values()) == ["F>G>s", "F>G", "F", "F>G", "F>G>tbd", ""]
    assert "7 cells were read as unknown: 'NA' (3)" in read(content).problems.notices[0]
    changed = labels_of(read(content, unknown=["TBD"]))
    assert (changed["e"], changed["f"]) == ("F>G", "NA>NA>NA")


def test_names_stay_text():
    names = ["007", "7", "1e3", "None", "TRUE", "=1+1", "<b>x</b>", ">5 mm"]
    rows = [["image", "kind"], *([f"{at}.jpg", name] for at, name in enumerate(names))]
    assert list(labels_of(read(text(rows))).values()) == names

    def pad(sheet):
        sheet["B2"].number_format = "000"

    typed = workbook([["image", "kind"], ["a", 7], ["b", 12.0], ["c", True], ["d", "1e3"]], pad)
    assert list(labels_of(read(typed, "labels.xlsx")).values()) == ["007", "12", "TRUE", "1e3"]


def test_spellings_are_one_class_under_the_commonest():
    content = f"image,family\na,félidae\nb, Félidae \nc,{unicodedata.normalize('NFD', 'Félidae')}\nd,FÉLIDAE\n"
    assert set(labels_of(read(content)).values()) == {"Félidae"}


def test_a_name_under_two_parents_is_two_classes_and_a_notice():
    Path("labels.csv").write_text(HEAD + "a,Suidae,Phacochoerus,africanus\nb,Bovidae,Madoqua,africanus\n")
    result = check("labels.csv", open_images=False)
    assert result.to_dict()["classes"] == [2, 2, 2] and not result.errors
    assert "'africanus' is 2 classes, under: Bovidae > Madoqua; Suidae > Phacochoerus" in result.notices[0]


def test_leaving_out_the_genus_never_merges_two_species():
    content = (
        HEAD + "a.jpg,Bovidae,Bos,major\nb.jpg,Bovidae,BOS,major\nc.jpg,Bovidae,NA,major\nd.jpg,Paridae,Parus,major\n"
    )
    assert read(content, levels=["family", "species"]).labels.hierarchy.sizes == (2, 2)
    with pytest.raises(HierMatchError, match="row 5: 'major' is a species of Parus here and of Bos in row 2"):
        read(content, levels=["species"])


def test_gaps_are_filled_where_the_tree_allows_one_answer():
    found = labels_of(read(HEAD + "a,,,onca\nb,F,,leo\nc,,P,onca\nd,F,P,leo\ne,,P,\n"))
    assert list(found.values()) == ["F>P>onca", "F>P>leo", "F>P>onca", "F>P>leo", "F>P"]


def test_an_early_branch_is_a_leaf():
    found = labels_of(read(HEAD + "a,Blank,,\nb,F,Lynx,\nc,F,P,leo\nd,F,P,\n"))
    assert list(found.values()) == ["Blank>Blank>Blank", "F>Lynx>Lynx", "F>P>leo", "F>P"]


def test_a_taxonomy_fills_in_levels_and_adds_classes(taxonomy):
    assert labels_of(read("image,species\na,LEO\n", taxonomy=taxonomy)) == {"a": "Félidae>Panthera>leo"}
    missing = check("labels.csv", taxonomy=taxonomy, open_images=False).unlabelled_classes
    assert missing == ["Canidae > Canis > lupus", "Félidae > Panthera > onca, spotted"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,S,P,africanus\nb,B,M,africanus\nc,,,africanus", "row 4: 'africanus' could be B > M > africanus or S > P >"),
        ("a,F,P,leo\nb,F,,onca", "row 3: the genus of 'onca' is empty, and no other row gives it"),
        ("a,F,P,leo\nb,C,,leo", "row 3: it has C > ? > leo, but another row has F > P > leo"),
        ("a,F,P,leo\n,F,P,leo", "row 3: it has labels but no image"),
        ("a,F,P,leo\nb,F,P,onca, spotted", "row 3: 'spotted' is under no heading"),
        ('a,F,P,leo\nb,F,P,"onca\nc,F,P,leo"', "row 3: a name runs on into the next row"),
    ],
)
def test_a_bad_row_is_named(rows, message):
    (error,) = read(HEAD + rows).problems.errors
    assert f"labels.csv, {message}" in error


def test_two_labels_keep_what_they_share_in_one_file_and_are_an_error_in_two():
    catalogue = read(HEAD + "a,F,P,leo\n\n./a,F,P,onca")
    assert labels_of(catalogue) == {"a": "F>P"}
    assert "labels.csv, row 2 and at labels.csv, row 4" in catalogue.problems.notices[0]
    read(HEAD + "a,F,P,leo")
    read(HEAD + "a,F,P,onca", "more.csv")
    (error,) = read_catalogue(["labels.csv", "more.csv"]).problems.errors
    assert error == f"more.csv, row 2: {Path.cwd()}/a is F > P > onca here, but F > P > leo at labels.csv, row 2."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            HEAD + "a,Canidae,Panthera,leo",
            "row 2: it has Canidae > Panthera > leo, but the taxonomy has Félidae > Panthera",
        ),
        (HEAD + "a,Canidae,Canis,lupis", "row 2: the taxonomy has no species 'lupis'. Did you mean 'lupus'?"),
        ("image,label\na,Pantera", "row 2: the taxonomy has no class 'Pantera'. Did you mean 'Panthera'?"),
        ("image,label\na,Canidae>Canis>lupus>x", "row 2: the label has more than the 3 levels"),
    ],
)
def test_a_row_against_the_taxonomy(taxonomy, content, message):
    (error,) = read(content, taxonomy=taxonomy).problems.errors
    assert message in error


def test_a_repeated_image_keeps_its_finer_label():
    assert labels_of(read(HEAD + "a,F,,\nb,F,P,leo\n./a,F,P,leo\nb,,,\n")) == {"a": "F>P>leo", "b": "F>P>leo"}


def test_a_second_file_refines_the_first():
    Path("todo.csv").write_text("image,genus,species,candidates\nc.jpg,,leo,x\nf.jpg,,,x\n")
    read(text())
    assert labels_of(read_catalogue(["labels.csv", "todo.csv"])) == EXPECTED | {"c.jpg": "Félidae>Panthera>leo"}


def test_a_second_file_cannot_bring_a_level_that_would_be_lost():
    Path("coarse.csv").write_text("image,family,genus\nz.jpg,Canidae,Canis\n")
    read(text())
    with pytest.raises(HierMatchError, match="has a column species"):
        read_catalogue(["coarse.csv", "labels.csv"])


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("image,label\na,P>F><5mm\nb,P><b>x</b>>y\n", [("P", "F", "<5mm"), ("P", "<b>x</b>", "y")]),
        (",image,label\n0,a,print\n1,b,photo\n", [("print",), ("photo",)]),
        ("image,label,quality\na,A>x,ok\nb,A>y,ok\nc,A,ok\n", [("A", "x"), ("A", "y"), ("A",)]),
    ],
)
def test_awkward_label_columns(content, labels):
    table = read(content).labels
    assert [table.path(row) for row in range(len(table))] == labels


def test_a_taxonomy_from_pandas_and_a_label_beside_one_rank():
    Path("taxonomy.csv").write_text(",kind,sort\n0,F,leo\n1,F,onca\n2,C,lupus\n")
    assert labels_of(read("image,label,kind\na,leo,F\n", taxonomy="taxonomy.csv")) == {"a": "F>leo"}
    assert labels_of(read("image,family,label,date\na,F,leo,1\nb,F,onca,2\n")) == {"a": "F>leo", "b": "F>onca"}


def test_splits():
    catalogue = read("image,kind,Split\na,x,Train\nb,x,valid\nc,x,TEST\nd,x,\nc,x,train\ne,x,tset\n")
    assert catalogue.parts.tolist() == [0, 1, 2, 0]
    unknown, twice = catalogue.problems.errors
    assert "row 7: the split 'tset'" in unknown
    assert "row 6" in twice and "in train here and in test at labels.csv, row 4" in twice


def test_many_bad_rows_are_reported_together():
    catalogue = read(HEAD + "a,F,P,leo\n" + "".join(f"{row},,,s{row}\n" for row in range(30)))
    with pytest.raises(HierMatchError, match=r"(?s)30 problems:.*row 3:.*row 22:.*and 10 more") as error:
        catalogue.problems.raise_errors()
    assert "row 23" not in str(error.value)


SHOP = [
    ["Men", "Shoes", "Boot"],
    ["Men", "Shoes", "Clog"],
    ["Men", "Hats", "Cap"],
    ["Home", "Cups", "Mug"],
    ["Men", "", ""],
]


@pytest.mark.parametrize(
    ("header", "order"),
    [
        (["department", "aisle", "product"], [0, 1, 2]),
        (["group", "superclass", "class"], [0, 1, 2]),
        (["a", "b", "c"], [2, 1, 0]),
        (["a", "b", "c"], [1, 2, 0]),
    ],
)
def test_other_columns_are_levels_if_they_nest(header, order):
    rows = [[name, *(row[at] for at in order)] for name, row in zip(["image", *"abcde"], [header, *SHOP], strict=True)]
    assert read(text(rows)).labels.hierarchy.levels == tuple(header)


@pytest.mark.parametrize(("heading", "values"), [("site", "AAAAA"), ("date", "12345"), ("weather", "ABABA")])
def test_extra_columns_are_never_taken_for_levels(heading, values):
    rows = [["image", "department", "aisle", "product", heading]]
    rows += [
        [f"{at}{value}{flip}", *row, value if heading != "weather" else "AB"[flip]]
        for at, (row, value) in enumerate(zip(SHOP, values, strict=True))
        for flip in (0, 1)
    ]
    if heading == "weather":  # which does not nest, and might be what is to be learnt
        with pytest.raises(HierMatchError, match=r"(?s)--levels department,aisle,product\n.*--levels weather"):
            read(text(rows))
    else:
        assert read(text(rows)).labels.hierarchy.levels == ("department", "aisle", "product")
    assert read(levels=["Department", "product"]).labels.hierarchy.sizes == (2, 4)
    with pytest.raises(HierMatchError, match=r"no column 'produce'\. Did you mean 'product'"):
        read(levels=["department", "produce"])


def test_images_are_found_however_their_paths_are_written(tmp_path):
    names = ["cam 1/a b.jpg", "cam 1/ёж.jpg", unicodedata.normalize("NFD", "café/é.jpg"), "cam 1/UPPER.JPG", "c.jpg"]
    for name in [*names, "cam 1/unlisted.png", "cam 1/._a.jpg"]:
        photo(f"root/{name}")
    written = ["cam 1\\a b.jpg", "./cam 1//ёж.jpg", "café/é.jpg", "Cam 1/upper.jpg", str(tmp_path / "root/c.jpg")]
    content = text([["image", "kind"], *([name, "x"] for name in written)])
    listed = {f"root/{name}": "x" for name in names}
    assert labels_of(read(content, "root/labels.csv")) == listed
    assert labels_of(read(content, images="root")) == listed | {"root/cam 1/unlisted.png": ""}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels.csv", "", "is empty"),
        ("labels.csv", "picture_no,family\n1,F\n", "no header row with a column named image"),
        ("labels.csv", HEAD, "no rows under its header"),
        ("labels.csv", HEAD + "a,,,\n", "no image has a label"),
        ("labels.csv", "image,genus,Genus\na,b,c\n", "2 columns named 'genus'"),
        ("labels.csv", HEAD + 'a,F,P,leo\nb,F,"P,leo\nc,F,P,leo\n', "row 3: a quote is never closed"),
        ("labels.csv", b"\x00\x01\x02", "not a text file"),
        ("labels.xls", b"\xd0\xcf", "save it as .xlsx"),
        ("labels.xlsx", workbook()[:300], "is damaged"),
        ("labels.xlsx", workbook([["image", "kind"], ["a", "=A1"]]), "cell B2: the formula has no saved value"),
        ("labels.xlsx", workbook(change=lambda sheet: sheet.parent.copy_worksheet(sheet)), "several sheets"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_file_that_cannot_be_used(name, content, message):
    with pytest.raises(HierMatchError, match=f"{name}.*{message}"):
        read(content, name)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(cells, "MAX_IMAGES"), (tree, "MAX_CLASSES"), (tree, "MAX_LEVELS"), (records, "MAX_FILE_BYTES")],
)
def test_limits_are_enforced(monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(HierMatchError, match=r"labels\.csv.*limit"):
        read(text())


@pytest.mark.parametrize("name", ["labels.xlsx", "labels.csv"])
@pytest.mark.parametrize("error", ["#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#BEZUG!", "#¡REF!", "Err:502"])
def test_a_formulas_error_is_named_by_its_cell_and_is_no_class(name, error):
    rows = [
        ["image", "family", "species", "weight"],
        ["a.jpg", "Felidae", "leo", error],  # in a column that is not read
        ["b.jpg", "Felidae", error, 2],
        [error, "Felidae", "leo", 3],
        ["c.jpg", "Felidae", "#N/A", 4],
        ["d.jpg", "Felidae", "#1 pick!", 5],
    ]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(name) if name.endswith("xlsx") else write_table(name, rows)
    catalogue = read(name=name)
    assert [message.partition(" holds ")[0] for message in catalogue.problems.errors] == [
        f"{name}, row 4: cell A4",
        f"{name}, row 3: cell C3",
    ]
    assert catalogue.labels.hierarchy.names[-1] == ("#1 pick!", "leo")


def test_a_saved_model_with_more_classes_than_the_limit_still_reads_labels(monkeypatch):
    saved = read(text()).labels.hierarchy
    monkeypatch.setattr(tree, "MAX_CLASSES", 2)
    assert read(taxonomy=saved).labels.hierarchy.sizes == saved.sizes
