"""Photos that belong together are found, and held out together."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import hiermatch_mm
from hiermatch_mm.datasets import LabelSplit, SplitSettings
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.images import links
from hiermatch_mm.structures import LabelTable, Provenance
from tests.support.parts import tree
from tests.support.photos import hiermatch, read, scene, write_table


def groups(labels="labels.csv", **reading):
    return {frozenset(Path(image).stem for image in group) for group in hiermatch_mm.check(labels, **reading).groups}


def test_copies_of_any_kind_are_one_group_even_without_labels():
    for number in range(30):
        scene(number).save(f"{number}.png")
    shutil.copy("0.png", "same.png")
    scene(1).resize((40, 40)).save("small.jpg", quality=60)
    ImageEnhance.Brightness(scene(2)).enhance(1.1).save("bright.png")
    scene(3).crop((2, 2, 96, 96)).save("cropped.png")
    write_table("labels.csv", [["image", "kind"], ["0.png", "a"], ["1.png", "b"]])
    expected = [("0", "same"), ("1", "small"), ("2", "bright"), ("3", "cropped")]
    assert groups(images=".") == set(map(frozenset, expected))


def test_a_burst_is_one_camera_within_seconds_and_of_one_class():
    shots = [
        ("A", "2024:05:01 23:59:55", "cat"),
        ("A", "2024:05:02 00:00:03", ""),
        ("A", "2024:05:02 00:00:11", "cat"),
        ("A", "2024:05:02 00:00:20", "dog"),
        ("A", "2024:05:02 00:00:21", "cat"),
        ("B", "2024:05:02 00:00:04", ""),
        ("A", "2024:05:02 00:05:00", ""),
        ("A", "0000:00:00 00:00:00", ""),
        ("A", "0000:00:00 00:00:00", ""),
    ]
    for number, (camera, time, _) in enumerate(shots):
        tags = Image.Exif()
        tags[0x0110], tags.get_ifd(0x8769)[0x9003] = camera, time
        scene(number).save(f"{number}.jpg", exif=tags)
    write_table("labels.csv", [["image", "kind"], *([f"{at}.jpg", shot[2]] for at, shot in enumerate(shots))])
    assert groups() == {frozenset("0124")}


def test_a_clock_that_stands_still_makes_no_burst():
    assert not len(links.bursts(np.zeros(60), np.zeros(60))) and len(links.bursts(np.zeros(9), np.zeros(9)))


def test_photos_of_one_scene_are_grouped_by_their_colours():
    """Each has its scene's pixels in another order, so that no two are copies."""
    rows, rng = [["image", "kind"]], np.random.default_rng(0)
    for place in range(12):
        tiles = rng.integers(256, size=(8, 3), dtype=np.uint8).repeat(32, axis=0)
        for shot in range(6):
            Image.fromarray(rng.permutation(tiles).reshape(16, 16, 3)).save(f"{place}_{shot}.png")
            rows.append([f"{place}_{shot}.png", "abcd"[place % 4]])
    write_table("labels.csv", rows)
    assert groups() == {frozenset(f"{place}_{shot}" for shot in range(6)) for place in range(12)}


def test_across_splits_a_copy_is_an_error_and_a_near_copy_a_notice(capsys):
    scene(0).save("a.png")
    scene(0).save("b.jpg")
    write_table("labels.csv", [["image", "kind", "split"], ["a.png", "x", "train"], ["b.jpg", "x", "test"]])
    hiermatch("check", "labels.csv", "--json")
    assert "1 val or test photos are near-copies" in json.loads(capsys.readouterr().out)["notices"][0]
    shutil.copy("a.png", "b.jpg")
    hiermatch("check", "labels.csv", code=1)
    assert "(labels.csv, row 3) in test is the same file as" in capsys.readouterr().out
    with pytest.raises(HierMatchError, match="inflate the score"):
        hiermatch_mm.fit("labels.csv", "model", recipe="scratch")


@pytest.mark.parametrize(
    ("header", "reading"),
    [("Group", {}), ("visit", {"group": "Visit"}), ("group", {"levels": ["kind", "sort"]})],
)
def test_a_group_column_is_no_level(header, reading):
    rows = "a,A,x,t1\nb,A,x,T1\nc,A,x,t2\nd,A,y,t3\ne,B,z,NA\nf,B,z,NA\n"
    assert read(f"image,kind,sort,{header}\n{rows}", **reading).labels.hierarchy.levels == ("kind", "sort")
    assert groups(open_images=False, **reading) == {frozenset("ab")}


@pytest.mark.parametrize(
    ("content", "reading", "levels"),
    [
        ("image,group,name\na,Birds,owl\nb,Birds,tit\nc,Fish,cod\n", {}, ("group", "name")),
        ("image,group\na,Birds\nb,Fish\n", {}, ("group",)),
        ("image,kind,group\na,A,1\nb,A,2\n", {"levels": ["kind", "group"]}, ("kind", "group")),
    ],
)
def test_unless_it_plainly_is_one(content, reading, levels):
    catalogue = read(content, **reading)
    assert catalogue.labels.hierarchy.levels == levels and (catalogue.groups == -1).all()


def test_coco_images_have_groups_too():
    images = [dict(id=at, file_name=f"{at}.jpg", Seq=name) for at, name in enumerate([7, "7", "NA", "NA", None])]
    content = dict(images=images, categories=[dict(id=1, name="cat")], annotations=[dict(image_id=0, category_id=1)])
    Path("all.json").write_text(json.dumps(content))
    assert groups("all.json", group="seq", open_images=False) == {frozenset("01")}


def test_groups_that_hold_whole_classes_get_a_notice():
    read("image,group,species,notes\na,Birds,owl,x\nb,Birds,owl,\nc,Birds,tit,\nd,Fish,cod,\n")
    assert any("name it in --levels" in text for text in hiermatch_mm.check("labels.csv", open_images=False).notices)


def test_a_missing_group_column_is_named():
    with pytest.raises(HierMatchError, match="'site', which no label file has"):
        read("image,kind\na,A\n", group="site")


@pytest.mark.parametrize("seed", range(10))
def test_a_networks_validation_images_share_no_group_with_training(seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(6, size=60)[groups := rng.integers(60, size=240)]
    labels = LabelTable.from_finest(tree(2, 3), classes).truncate(rng.choice([0, 1, 2, 2, 2], 240))
    provenance = Provenance(groups, np.arange(240), groups < 10, groups < 0)
    val = LabelSplit.draw(labels, SplitSettings(val_size=0.1), seed, provenance).val
    kept, total = np.setdiff1d(np.arange(240), val), labels.per_class()[-1]
    assert not set(groups[val]) & set(groups[kept]) and not (provenance.suggested & (labels.depths == 2))[val].any()
    assert (2 * labels.take(kept).per_class()[-1] >= total).all() and 0.05 < labels.take(val).counts[
        -1
    ] / total.sum() < 0.25
