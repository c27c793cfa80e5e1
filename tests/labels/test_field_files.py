"""The files that the field's tools write, and the names that its experts type."""

import csv
import json
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest

from hiermatch_mm.cli.main import main
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels import read_catalogue
from tests.support.photos import labels_of, photo, read, write_table
from tests.support.runs import FIXTURES

FILES = FIXTURES / "label-files"
EXPECTED = list(csv.DictReader((FILES / "expected.csv").read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("row", EXPECTED, ids=lambda row: row["arguments"])
def test_each_kind_gives_the_right_counts(row, monkeypatch, capsys):
    monkeypatch.chdir(FILES)
    main(["check", *shlex.split(row["arguments"]), "--labels-only", "--json"])
    found = json.loads(capsys.readouterr().out)
    if row["may_refuse"] and "images" not in found:
        main(
            [
                "check",
                *shlex.split(f"{row['arguments']} {found['errors'][0].splitlines()[2]}"),
                "--labels-only",
                "--json",
            ]
        )
        found = json.loads(capsys.readouterr().out)
    assert found["errors"] == []
    counts = [str(found["images"]), *(" ".join(map(str, found[key])) for key in ("classes", "labelled"))]
    assert counts == [row["images"], row["classes"], row["labelled"]], row["why"]


def by_name(catalogue):
    assert catalogue.problems.errors == []
    given = catalogue.labels.as_given()
    return {Path(image).name: ">".join(given.path(row)) for row, image in enumerate(catalogue.images)}


def test_camtrap_events_label_their_photos_unless_a_person_labelled_one():
    Path("dp").mkdir()
    times = ["10:00:00+02:00", "08:00:05Z", "10:00:09+02:00", "11:00:00+02:00", "12:00:00+02:00", "10:00:01+02:00"]
    media = [[f"m{at}", "d1", f"2024-01-01T{time}", f"media/{at}.jpg", "image/jpeg"] for at, time in enumerate(times)]
    media[-1][-1] = "video/mp4"
    write_table("dp/media.csv", [["mediaID", "deploymentID", "timestamp", "filePath", "fileMediatype"], *media])
    span = ["2024-01-01T08:00:00Z", "2024-01-01T08:00:09Z"]
    observations = [
        [
            "deploymentID",
            "mediaID",
            "eventID",
            "eventStart",
            "eventEnd",
            "observationType",
            "scientificName",
            "classificationMethod",
        ],
        ["d1", "", "e1", *span, "animal", "Vulpes vulpes", "human"],
        ["d1", "m2", "e1", *span, "blank", "", "human"],
        ["d1", "m1", "e1", *span, "animal", "Felis catus", "machine"],
        ["d1", "m3", "e2", *span, "animal", "Felis catus", "machine"],
        ["d1", "m4", "e3", *span, "animal", "Passeri", "human"],
    ]
    write_table("dp/observations.csv", observations)
    Path("dp/datapackage.json").write_text(
        json.dumps({"taxonomic": [{"scientificName": "Passeri", "taxonRank": "order"}]})
    )
    fox = "Vulpes>Vulpes vulpes"
    for source in ("dp", "dp/datapackage.json", shutil.make_archive("zipped", "zip", ".", "dp")):
        catalogue = read_catalogue([source])
        assert by_name(catalogue) == {"0.jpg": fox, "1.jpg": fox, "2.jpg": "Blank", "3.jpg": "", "4.jpg": ""}
        assert catalogue.groups.tolist() == [0, 0, 0, 1, 2]


def test_a_zipped_darwin_core_archive_is_read_as_its_description_says():
    def part(kind, row, name, key, terms, more=""):
        fields = "".join(f'<field index="{at}" term="http://x/{term}"/>' for at, term in enumerate(terms, start=1))
        files = f"<files><location>{name}</location></files>"
        return f'<{kind} rowType="http://x/{row}" {more}>{files}<{key} index="0"/>{fields}'

    core = part(
        "core",
        "Occurrence",
        "o.txt",
        "id",
        ["family", "scientificName"],
        r'fieldsTerminatedBy="\t" fieldsEnclosedBy=""',
    )
    media = part("extension", "Multimedia", "m.csv", "coreid", ["type", "identifier"], 'ignoreHeaderLines="1"')
    default = '<field term="http://x/kingdom" default="Animalia"/>'
    with zipfile.ZipFile("gbif.zip", "w") as archive:
        archive.writestr("meta.xml", f'<archive xmlns="http://x/">{core}{default}</core>{media}</extension></archive>')
        archive.writestr("o.txt", "71\tParidae\tParus major Linnaeus, 1758\n72\tParidae\tParidae\n")
        archive.writestr(
            "m.csv", "a,b,c\n71,StillImage,http://h/p/a.jpg?s=1\n71,Sound,http://h/a.mp3\n72,,http://h/get\n"
        )
    photo("photos/deep/A.JPG"), photo("photos/72.png")
    found = labels_of(read_catalogue(["gbif.zip"], images="photos"))
    assert found == {"photos/72.png": "Animalia>Paridae", "photos/deep/A.JPG": "Animalia>Paridae>Parus>Parus major"}


def test_photos_are_found_by_id_or_name_and_never_guessed(capsys):
    for name in ("1.jpg", "x/12/medium.jpg", "other/medium.jpg"):
        photo(f"photos/{name}", seed=len(name))
    main(["check", str(FILES / "inat_export.csv"), "--images", "photos", "--json"])
    (missing,) = json.loads(capsys.readouterr().out)["errors"]
    assert "row 4: https://example.invalid/photos/13/medium.jpg: the file is missing" in missing
    catalogue = read_catalogue([FILES / "inat_export.csv"], images="photos")
    assert catalogue.labels.depths.tolist() == [4, 0, 2, 4]


@pytest.mark.parametrize(
    ("name", "photos", "labels", "groups"),
    [
        ("wi_same_filename.csv", ["D1/IMG_0001.JPG", "i2.jpg"], ["concolor", "Mammalia"], 2),
        ("timelapse.csv", ["S1/D1/IMG_001.jpg", "S2/D1/IMG_001.jpg"], ["deer", "fox"], 2),
        ("camtrapr.csv", ["moved/A/deer/IMG_0001.JPG", "moved/B/fox/IMG_0002.JPG"], ["deer", "fox"], 2),
        ("label_studio.json", ["p1.jpg", "up/00000004-p4.jpg"], ["Owl", "Fox"], 0),
        ("ecotaxa.tsv", ["o1.jpg", "sample/o4.jpg"], ["Calanoida", "detritus"], 5),
        ("mmpretrain_ann.txt", ["cats/p1.jpg", "dogs/p3.jpg"], ["cats", "dogs"], 0),
        ("cct_ranks.json", ["p1.jpg", "p4.jpg"], ["empty", "felidae"], 1),
    ],
)
def test_each_tools_photos_get_their_labels_and_groups(name, photos, labels, groups):
    paths = [str(photo(f"photos/{path}").absolute()) for path in photos]
    catalogue = read_catalogue([FILES / name], images="photos")
    assert [catalogue.labels.as_given().path(catalogue.images.index(path))[-1] for path in paths] == labels
    assert catalogue.groups.max() + 1 == groups


def test_a_machines_guess_is_no_label():
    lines = (FILES / "wi_blank.csv").read_text().splitlines()
    by = ["identified_by", "A Person", "Computer vision", "Computer vision", "A Person", ""]
    found = by_name(read("\n".join(f"{line},{who}" for line, who in zip(lines, by, strict=True))))
    assert [label.rpartition(">")[2] for label in found.values()] == ["concolor", "", "", "Blank", ""]
    result = [{"type": "choices", "value": {"choices": ["cat"]}}]
    tasks = [
        {"data": {"image": "a.jpg"}, "annotations": [{"result": result}]},
        {"data": {"url": "b.jpg"}, "predictions": [{"result": result}]},
    ]
    assert by_name(read(json.dumps(tasks), "tasks.json")) == {"a.jpg": "cat", "b.jpg": ""}


def test_semi_inat():
    ranks = dict(kingdom="Animalia", phylum="Chordata", order="O", family="F", genus="Parus") | {"class": "Aves"}
    content = {
        "annotations": [
            ranks | dict(class_id=at, species=f"Parus {name}") for at, name in enumerate(["major", "minor"])
        ],
        "unlabeled_taxa": [dict(image_name="u.jpg", kingdom="Animalia", phylum="Chordata")],
    }
    for name in ("l_train/1/a.jpg", "val/0/b.jpg", "u_train/u.jpg"):
        photo(f"semi/{name}")
    Path("semi/annotation_v2.json").write_text(json.dumps(content))
    catalogue = read_catalogue(["semi"])
    assert [label.rpartition(">")[2] for label in labels_of(catalogue).values()] == [
        "Parus minor",
        "Chordata",
        "Parus major",
    ]
    assert catalogue.parts.tolist() == [0, 0, 1]


def test_any_table_can_build_its_paths_from_columns():
    content = "Site,Frame no,animal\nA,1,fox\nB,1,deer\n"
    assert labels_of(read(content, image_path="{site}/{frame no}.jpg")) == {"A/1.jpg": "fox", "B/1.jpg": "deer"}
    with pytest.raises(HierMatchError, match="--image-path"):
        read(content)


@pytest.mark.parametrize("name", ["wi_blank.csv", "inat_export.csv", "timelapse.csv", "authorship.csv", "hybrid.csv"])
@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-16", "\t"), ("cp1252", ";"), ("utf-8-sig", ",")])
def test_another_encoding_separator_or_order_reads_the_same(name, encoding, delimiter):
    header, *rows = csv.reader((FILES / name).read_text(encoding="utf-8").splitlines())
    with open("saved.csv", "w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(row[::-1] for row in [header, *rows[::-1]])
    first, second = read_catalogue([shutil.copy(FILES / name, "original.csv")]), read_catalogue(["saved.csv"])
    assert (first.images, first.labels.hierarchy) == (second.images, second.labels.hierarchy)
    assert (first.labels.values == second.labels.values).all()


def test_a_tab_separated_file_may_quote_its_tabs_and_line_breaks():
    rows = [["image", "notes", "species"], ["a", "one\ttwo", "fox"], ["b", "one\ntwo", "deer"], ["c", "", "fox"]]
    write_table("labels.tsv", [*rows, ["d", "", "hare"]], delimiter="\t")
    assert labels_of(read(name="labels.tsv")) == {"a": "fox", "b": "deer", "c": "fox", "d": "hare"}


TIMELAPSE = "File,RelativePath,DateTime,DeleteFlag,Animal\nIMG_0001.JPG,S1,,,deer\nIMG_0002.JPG,S2,,,bear\n"
INSIGHTS = "deployment_id,image_id,filename,location,identified_by,genus,species,common_name,sequence_id\n"


def test_a_missing_photo_never_labels_another_cameras():
    for name in ("S1/IMG_0001.JPG", "S1/IMG_0002.JPG"):
        photo(f"photos/{name}")
    assert labels_of(read(TIMELAPSE, images="photos")) == {
        "photos/S1/IMG_0001.JPG": "deer",
        "photos/S1/IMG_0002.JPG": "",
        "photos/S2/IMG_0002.JPG": "bear",
    }


def test_inaturalists_photo_ids_are_tried_unless_an_observation_has_the_same():
    for name in ("901.jpg", "902_medium.jpg", "3.jpg"):
        photo(f"photos/{name}")
    rows = [(1, 901, "Parus major"), (2, 902, "Bombini"), (3, 903, "Apis cerana"), (4, 3, "Mentha × piperita")]
    lines = (f"{key},https://x.invalid/photos/{shot}/medium.jpg,{name}" for key, shot, name in rows)
    found = by_name(read("\n".join(["id,image_url,scientific_name", *lines]), images="photos"))
    assert [found[name] for name in ("901.jpg", "902_medium.jpg", "3.jpg")] == ["Parus>Parus major", "", ""]


def test_a_formats_group_is_no_level_even_if_the_classes_nest_in_it():
    rows = [f"IMG_{at}.JPG,S{at // 2},{name}" for at, name in enumerate(["deer", "elk", "fox", "hare"])]
    catalogue = read("\n".join(["File,RelativePath,Species", *rows]))
    assert (catalogue.labels.hierarchy.levels, catalogue.groups.tolist()) == (("species",), [0, 0, 1, 1])


@pytest.mark.parametrize("reading", [{}, {"levels": ["common_name"]}, {"image_path": "{filename}"}])
def test_guesses_blanks_and_sequences_hold_under_any_option(reading):
    Path("sequences.csv").write_text("sequence_id,identified_by,genus,species,common_name\ns1,Ana,Puma,concolor,Puma\n")
    rows = "D,a,a,a,,,,,s1\nD,b,b,b,Computer vision,Lynx,rufus,Bobcat,s2\nD,c,c,c,Ana,,,Blank,s3\n"
    found = by_name(read(INSIGHTS + rows, **reading))
    assert [label.partition(">")[0] for label in found.values()] == ["Puma", "", "Blank"]


def test_darwin_cores_qualifier_rank_and_name_all_count():
    header = [
        "id",
        "genus",
        "specificEpithet",
        "scientificName",
        "taxonRank",
        "identificationQualifier",
        "associatedMedia",
    ]
    rows = [
        ["1", "Carex", "nigra", "Carex nigra", "species", "cf.", "a"],
        ["2", "Carex", "", "Carex flacca Schreb.", "species", "", "b"],
        ["3", "Carex", "", "Carex Dill", "genus", "", "c"],
    ]
    write_table("occurrence.txt", [header, *rows], delimiter="\t")
    assert list(by_name(read(name="occurrence.txt")).values()) == ["Carex", "Carex>Carex flacca", "Carex"]


def test_annotation_lists_share_their_class_names():
    Path("val.txt").write_text("v.jpg 1\n")
    Path("train.txt").write_text("cat/a.jpg 0\ndog/b.jpg 1\n")
    assert by_name(read_catalogue(["val.txt", "train.txt"])) == {"a.jpg": "cat", "b.jpg": "dog", "v.jpg": "dog"}


def test_label_studios_controls_are_told_apart():
    def tasks(**answers):
        results = [{"from_name": key, "type": "choices", "value": {"choices": [name]}} for key, name in answers.items()]
        return json.dumps([{"data": {"image": "a.jpg"}, "annotations": [{"result": results}]}])

    assert by_name(read(tasks(species="Lion", quality="Good", family="Cats"), "a.json")) == {"a.jpg": "Cats>Lion"}
    assert by_name(read(tasks(quality="Good", animal="Lion"), "a.json", levels=["animal"])) == {"a.jpg": "Lion"}
    with pytest.raises(HierMatchError, match="several controls: quality, animal"):
        read(name="a.json")
