"""What a folder's labels are: a file in it, boxes, keywords or its subfolders."""

import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from hiermatch_mm.apis import check
from hiermatch_mm.errors import AmbiguousError, HierMatchError
from hiermatch_mm.labels import read_catalogue
from hiermatch_mm.labels.records import PARTS, Box
from tests.support.photos import photo, read, write_table


def lay_out(files):
    """A name with no text is a photo."""
    for name, text in files.items():
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        photo(f"d/{name}") if text is None else Path("d", name).write_text(text)


def found(catalogue=None, **reading):
    catalogue = catalogue or read(name="d", **reading)
    assert catalogue.problems.errors == []
    given = catalogue.labels.as_given()
    return {
        Path(image).stem: " ".join(
            [">".join(given.path(row)), PARTS[catalogue.parts[row]].replace("train", "")]
        ).strip()
        for row, image in enumerate(catalogue.images)
    }


def coco(*files):
    annotations = [{"image_id": at, "category_id": at, "bbox": [1, 2, 3, 4]} for at in range(len(files))]
    images = [{"id": at, "file_name": file} for at, file in enumerate(files)]
    categories = [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def voc(name):
    box = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>4</xmax><ymax>6</ymax></bndbox>"
    part = "<part><name>head</name></part>"
    return f"<annotation><filename>old.jpg</filename><object>{part}<name>{name}</name>{box}</object></annotation>"


LAYOUTS = {
    "a table beside folders": {"s1/a.png": None, "s1/b.png": None, "s2/c.png": None, "s2/u.png": None}
    | {"x.csv": "file,species,split\ns1/a.png,cat,\ns1/b.png,dog,\nc.png,cat,val\n"},
    "Hugging Face": {"train/a.png": None, "train/b.png": None, "train/u.png": None, "validation/c.png": None}
    | {"train/metadata.jsonl": '{"file_name": "a.png", "label": "cat"}\n{"file_name": "b.png", "label": "dog"}\n'}
    | {"validation/metadata.csv": "file_name,label\nc.png,cat\n"},
    "COCO": {"train2017/a.png": None, "train2017/b.png": None, "train2017/u.png": None, "val2017/c.png": None}
    | {
        "annotations/instances_train2017.json": coco("a.png", "b.png"),
        "annotations/instances_val2017.json": coco("c.png"),
    },
    "Roboflow's classes": {"train/a.png": None, "train/b.png": None, "train/u.png": None, "valid/c.png": None}
    | {"train/_classes.csv": "filename, cat, dog\na.png, 1, 0\nb.png, 0, 1\nu.png, 0, 0\n"}
    | {"valid/_classes.csv": "filename, cat, dog\nc.png, 1, 0\n"},
    "Ultralytics": {f"images/{name}.png": None for name in ("train/a", "train/b", "train/u", "val/c")}
    | {"labels/train/a.txt": "0 .5 .5 .2 .2\n0 .1 .1 .1 .1\n", "labels/train/b.txt": "1 0 0 1 0 1 1\n"}
    | {"labels/train/u.txt": "", "labels/val/c.txt": "0 .5 .5 1 1", "data.yaml": "names:\n  0: cat\n  1: dog\n"},
    "Darknet": {f"{name}.png": None for name in ("a", "b", "u", "val/c")}
    | {"a.txt": "0 .5 .5 .2 .2", "b.txt": "1 .5 .5 .2 .2", "val/c.txt": "0 .5 .5 1 1", "classes.txt": "cat\ndog\n"},
    "VOC": {f"JPEGImages/{name}.png": None for name in "abcu"}
    | {"Annotations/a.xml": voc("cat"), "Annotations/b.xml": voc("dog"), "Annotations/c.xml": voc("cat")}
    | {"ImageSets/Main/val.txt": "c\n", "ImageSets/Main/cat_val.txt": "c  1\n", "SegmentationClass/a.png": None},
    "a wrapper": {f"{name}.png": None for name in ("train/images/cat/a", "train/images/dog/b", "val/images/cat/c")}
    | {"train/images/u.png": None},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_labels(layout):
    lay_out(LAYOUTS[layout])
    assert found() == {"a": "cat", "b": "dog", "c": "cat val", "u": ""}


@pytest.mark.parametrize(
    ("layout", "box"),
    [
        ("COCO", Box(1, 2, 4, 6)),
        ("VOC", Box(1, 2, 4, 6)),
        ("Darknet", Box(0.4, 0.4, 0.6, 0.6, True)),
        ("Ultralytics", Box(0, 0, 1, 1, True)),
    ],
)
def test_boxes_are_kept(layout, box):
    lay_out(LAYOUTS[layout])
    things = {Path(image).stem: things for image, things in read(name="d").things.items()}
    assert things["b"] == [(("dog",), pytest.approx(box))]


def test_a_label_file_that_is_given_too_is_read_once():
    lay_out(
        LAYOUTS["a table beside folders"]
        | {"x.csv": "file,species\ns1/a.png,cat\n", "old.csv": "file,kind\ns1/a.png,x\n"}
    )
    assert found(read_catalogue(["d", "d/x.csv"])) == {"a": "cat", "b": "", "c": "", "u": ""}
    with pytest.raises(AmbiguousError, match=r"several label files: d/old\.csv, d/x\.csv"):
        read(name="d")
    assert found(folders="classes") == {"a": "s1", "b": "s1", "c": "s2", "u": "s2"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("train.csv", "id,breed\na,x\nb,y\n", r"add --image-path \{id\}\.png"),
        ("a.json", '{"shapes": [], "imagePath": "a.png"}', "LabelMe"),
        ("annotations.xml", "<annotations><version>1.1</version></annotations>", "CVAT"),
        ("metadata.parquet", "PAR1", "Parquet"),
        ("labels.xlsx", "PK\x03\x04", "is damaged"),
    ],
)
def test_a_label_file_that_cannot_be_read_is_named(name, text, cause):
    lay_out({"x/a.png": None, "y/b.png": None, name: text})
    with pytest.raises(AmbiguousError, match=f"holds d/{name}, which .*{cause}"):
        read(name="d")


def test_our_own_results_and_other_files_leave_class_folders_as_they_are():
    lay_out({"x/a.png": None, "y/b.png": None, "x/a.txt": "a caption", "x/a.json": "{}", "x/clip.MP4": ""})
    lay_out({"found.csv": "image,kind,answer,answer_level\nx/a.png,y,y,kind\n", "budget.csv": "item,cost\nfuel,2\n"})
    assert found() == {"a": "x", "b": "y"}
    assert all(
        words in " ".join(read(name="d").problems.notices) for words in ("videos were left out (1 .mp4)", "budget")
    )


def test_a_detectors_output_is_named_as_such():
    with pytest.raises(HierMatchError, match="MegaDetector"):
        read('{"images": [], "detection_categories": {}}', "found.json")


def test_folders_that_name_no_class_are_not_labels():
    lay_out({"DCIM/100CANON/a.png": None, "2024-05-01/fox/b.png": None})
    assert found() == {"a": "", "b": "fox"}
    lay_out({"north wood/c.png": None, "north wood/Hare/d.png": None})
    write_table("tree.csv", [["kind", "sort"], ["dog", "fox"], ["rodent", "hare"], ["weasel", "badger"]])
    assert found(taxonomy="tree.csv") == {"a": "", "b": "dog>fox", "c": "", "d": "rodent>hare"}
    lay_out({"badgerr/e.png": None})
    assert "Did you mean 'badger'" in read(name="d", taxonomy="tree.csv").problems.errors[0]


def test_sites_are_groups():
    lay_out({f"{site}/{name}/{site}{name}.png": None for site in "NS" for name in ("fox", "hare")})
    catalogue = read(name="d", folders="sites")
    assert list(found(catalogue).values()) == ["fox", "hare"] * 2 and catalogue.groups.tolist() == [0, 0, 1, 1]
    assert found(folders="classes")["Nfox"] == "N>fox"


def xmp(*keywords, field="hierarchicalSubject"):
    items = "".join(f"<r:li>{keyword}</r:li>" for keyword in keywords)
    return f'<x xmlns:r="http://r/" xmlns:k="http://k/"><k:{field}><r:Bag>{items}</r:Bag></k:{field}></x>'


def test_keywords_in_photos_and_sidecars():
    lay_out({"b.png": None, "c.png": None, "u.png": None, "b.png.xmp": xmp("Species/Cats/Lynx", field="TagsList")})
    lay_out({"c.xmp": xmp("Species|Cats", "Places|Wood")})
    Image.new("RGB", (8, 8)).save("d/a.jpg", xmp=xmp("Species", "Species|Cats", "Species|Cats|Lion").encode())
    assert found() == {"a": "Cats>Lion", "b": "Cats>Lynx", "c": "Cats", "u": ""}
    assert found(folders="keywords:places") == {"a": "", "b": "", "c": "Wood", "u": ""}
    lay_out({"fox/e.png": None})
    with pytest.raises(AmbiguousError, match="both its folders and its photos' keywords"):
        read(name="d")


def test_stock_keywords_are_only_mentioned():
    lay_out({"x/a.png": None, "y/b.png": None, "x/a.xmp": xmp("sunset", field="subject")})
    assert found() == {"a": "x", "b": "y"} and "such as 'sunset'" in read(name="d").problems.notices[0]


def test_many_missing_files_take_one_line():
    write_table("labels.csv", [["image", "kind"], *([f"{at}.jpg", "xy"[at % 2]] for at in range(413))])
    (message,) = check("labels.csv").bad_images
    assert message.startswith(f"413 files are missing, such as labels.csv, row 2: {os.getcwd()}")


def test_camtrap_with_its_own_file_names_and_na_for_empty():
    resources = [{"name": "media", "path": "m.csv"}, {"name": "observations", "path": "o.csv"}]
    observations = (
        "deploymentID,mediaID,observationType,scientificName\nd,1,blank,NA\nd,2,animal,Sus scrofa\nd,3,vehicle,NA"
    )
    lay_out({"datapackage.json": json.dumps({"resources": resources}), "o.csv": observations})
    lay_out({"m.csv": "mediaID,deploymentID,filePath\n1,d,a.jpg\n2,d,b.jpg\n3,d,c.jpg\n"})
    assert found() == {"a": "Blank", "b": "Sus>Sus scrofa", "c": "Vehicle"}


def archive(kind, terms, *files):
    fields = "".join(f'<field index="{at}" term="http://x/{term}"/>' for at, term in enumerate(terms, start=1))
    locations = "".join(f"<location>{name}</location>" for name in files)
    return (
        f'<archive><core rowType="http://x/{kind}"><files>{locations}</files><id index="0"/>{fields}</core></archive>'
    )


def test_a_darwin_core_table_in_two_files_with_a_very_long_cell():
    lay_out({"meta.xml": archive("Occurrence", ["scientificName", "associatedMedia", "footprint"], "1.csv", "2.csv")})
    lay_out({"1.csv": f"1,Rosa canina,a.jpg,{'x' * 200_000}\n", "2.csv": "2,Geum rivale,b.jpg,\n3,Geum rivale,,\n"})
    assert found() == {"a": "Rosa>Rosa canina", "b": "Geum>Geum rivale"}
    assert read(name="d").accounts[0].to_dict()["left_out"] == {"an occurrence with no photo": 1}


def test_a_checklist_archive_is_a_taxonomy():
    taxa = (
        "1,,Rosaceae,family,\n2,1,Rosa L.,genus,\n3,2,Rosa canina L.,species,accepted\n4,2,Rosa alia,species,synonym\n"
    )
    terms = ["parentNameUsageID", "scientificName", "taxonRank", "taxonomicStatus"]
    lay_out({"meta.xml": archive("Taxon", terms, "t.csv"), "t.csv": taxa})
    tree = read("image\na.jpg\n", taxonomy=shutil.make_archive("list", "zip", "d")).labels.hierarchy
    assert tree.paths[-1] == (("Rosaceae", "Rosa", "Rosa canina"),)
    with pytest.raises(HierMatchError, match="give it as --taxonomy"):
        read(name="d")


def test_wildlife_insights_cars_are_vehicles():
    rows = "".join(f"D,{name},{name},,,{name}\n" for name in ("Car", "Motorcycle", "Misfire"))
    catalogue = read(f"deployment_id,image_id,location,genus,species,common_name\nD,p,p,Puma,concolor,Puma\n{rows}")
    assert found(catalogue) == {"Car": "Vehicle", "Motorcycle": "Vehicle", "Misfire": "", "p": "Puma>concolor"}
    assert sum(catalogue.accounts[0].to_dict()["left_out"].values()) == 1


def test_yolos_boxes_with_no_photo_are_accounted_for():
    lay_out(LAYOUTS["Darknet"] | {"gone.txt": "0 .5 .5 .2 .2\n1 .5 .5 .2 .2\n"})
    assert read(name="d").accounts[0].to_dict()["left_out"] == {"no photo": 2}


def test_a_few_shared_classes_are_enough_to_ask_about_sites():
    lay_out({f"{path}/x.png": None for path in ("A/cat", "A/civet", "B/cat", "B/pig", "C/rat", "C/deer", "C/civet")})
    with pytest.raises(AmbiguousError, match="A and B both hold 'cat'"):
        read(name="d")


def test_a_table_of_credits_does_not_replace_class_folders():
    lay_out({"x/a.png": None, "y/b.png": None, "credits.csv": "file,photographer\nx/a.png,A\ny/b.png,B\n"})
    with pytest.raises(AmbiguousError, match=r"credits\.csv, which may be its labels"):
        read(name="d")


def test_kaggles_folders():
    lay_out({f"{path}.png": None for path in ("seg_train/seg_train/x/a", "seg_train/seg_train/y/b", "seg_test/x/c")})
    assert found() == {"a": "x", "b": "y", "c": "x test"}
    lay_out({"train.csv": "id,breed\na,p\nb,q\n", "sample_submission.csv": "id,breed\nc,p\n"})
    assert found(image_path="{id}.png") == {"a": "p", "b": "q", "c": ""}


def test_each_yolo_folder_has_its_own_classes_and_lists():
    lay_out({"s1/a.png": None, "s1/a.txt": "0.0 .5 .5 .2 .2", "s1/classes.txt": "cat\ndog", "args.yaml": ""})
    lay_out({"s2/b.png": None, "s2/b.txt": "0 .5 .5 .2 .2 .1 .1", "s2/held.txt": "./b.png"})
    lay_out({"s2/data.yaml": "names: [fox]\nval: held.txt\nkpt_shape: [1, 2]"})
    assert found() == {"a": "cat", "b": "fox val"}
    assert list(read(name="d").things.values())[1][0].box == pytest.approx(Box(0.4, 0.4, 0.6, 0.6, True))


def test_an_orphan_of_voc_takes_no_other_photo():
    lay_out({"train/1.png": None, "train/1.xml": voc("cat"), "test/1.xml": voc("dog")})
    catalogue = read(name="d")
    assert catalogue.labels.path(0) == ("cat",) and "1.xml: there is no photo" in catalogue.problems.errors[0]


def test_numbered_classes_and_a_dangling_link():
    lay_out({"001_rose/a.png": None, "500_euro/b.png": None})
    Path("d/gone.xml").symlink_to("nowhere")
    assert found() == {"a": "001_rose", "b": "500_euro"}
