import json
import os
from pathlib import Path

import pytest

from hiermatch_mm.apis import check, train
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.datasets import NABirds, Photos
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels import read_catalogue
from tests.support.photos import labels_of, photo, read


def test_folders_give_labels_at_any_depth_and_clutter_is_ignored():
    expected = {
        "A/B/x.JPG": "A>B",
        "A/B/x.tif": "A>B",
        "A/C/x.webp": "A>C",
        "A/y.jpeg": "A",
        "z.png": "",
        "unknown/u.png": "",
    }
    for name in [*expected, "A/._x.jpg", "A/.ipynb_checkpoints/x.jpg", "__MACOSX/A/x.jpg"]:
        photo(f"root/{name}")
    for name in (".DS_Store", "A/Thumbs.db", "A/notes.txt", "A/raw.NEF"):
        Path("root", name).write_text("x")
    Path("root/A/B/loop").symlink_to(Path("root").resolve())
    catalogue = read(name="root")
    assert labels_of(catalogue) == {f"root/{name}": label for name, label in expected.items()}
    assert "(1 .nef)" in catalogue.problems.notices[0]
    assert check("root").bad_images == []


def test_a_folder_that_cannot_be_listed_is_named(monkeypatch):
    for name in ("A/x.png", "locked/y.png"):
        photo(f"root/{name}")

    def scandir(path, real=os.scandir):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        catalogue = read(name="root")
    assert len(catalogue.images) == 1 and "locked was left out: Permission denied" in catalogue.problems.notices[0]


def test_a_table_can_refine_folders():
    for name in ("A/B/x.png", "A/C/x.png", "y.png"):
        photo(f"root/{name}")
    Path("todo.csv").write_text("image,level1,level2,ask_about,candidates\nroot/y.png,,C,A,B (60%)\n")
    assert labels_of(read_catalogue(["root", "todo.csv"]))["root/y.png"] == "A>C"


def test_top_folders_can_be_the_splits():
    for name in ("train/A/B/x.png", "train/A/train/x.png", "test/A/B/y.png", "unlabelled/cam1/z.png"):
        photo(f"root/{name}", seed=len(name))
    data = Photos("root", levels=["kind", "sort"]).load()
    assert (len(data.train), len(data.test), data.val) == (3, 1, None)
    assert data.hierarchy.names == (("A",), ("B", "train"))
    photo("root/extra/z.png")
    with pytest.raises(HierMatchError, match="both split folders and the folder 'extra'"):
        read(name="root")


def test_a_link_between_train_and_test_is_an_error():
    photo("root/train/A/x.png")
    Path("root/test/A").mkdir(parents=True)
    Path("root/test/A/y.png").symlink_to(Path("root/train/A/x.png").resolve())
    with pytest.raises(HierMatchError, match="is the same file as"):
        Photos("root").load()


def test_bad_images_stop_training_unless_skipped():
    for name in ("good", "cut"):
        photo(f"{name}.jpg", size=(200, 200))
    Path("cut.jpg").write_bytes(Path("cut.jpg").read_bytes()[:3000])
    Path("empty.jpg").touch()
    Path("labels.csv").write_text("image,kind\ngood.jpg,x\ncut.jpg,x\nempty.jpg,x\ngone.jpg,x\n")
    for _ in range(2):  # the second time, good.jpg is remembered
        with pytest.raises(HierMatchError, match=r"(?s)row 3.*truncated.*row 4.*empty.*row 5.*missing.*--skip-bad"):
            Photos("labels.csv").load()
    data = Photos("labels.csv", skip_bad_images=True).load()
    assert len(data.train) == 1 and len(data.notices) == 3
    Path("good.jpg").write_text("no longer")
    assert len(check("labels.csv").bad_images) == 4


INAT = {
    "images": [{"id": number, "file_name": f"train/{number}.jpg"} for number in (7, 8, 9)],
    "categories": [
        {
            "id": 0,
            "name": "Panthera leo",
            "supercategory": "Mammals",
            "class": "Mammalia",
            "family": "Felidae",
            "genus": "Panthera",
        },
        {
            "id": 1,
            "name": "Pica pica",
            "supercategory": "Birds",
            "class": "Aves",
            "family": "Corvidae",
            "genus": "Pica",
        },
        {
            "id": 2,
            "name": "Lynx rufus",
            "supercategory": "Mammals",
            "class": "Mammalia",
            "family": "Felidae",
            "genus": "Lynx",
        },
    ],
    "annotations": [{"id": 0, "image_id": 8, "category_id": 0}, {"id": 1, "image_id": 7, "category_id": 1}],
}


@pytest.mark.parametrize(
    ("levels", "lion", "classes"),
    [(None, "Mammalia>Felidae>Panthera>Panthera leo", 3), (["supercategory", "family"], "Mammals>Felidae", 2)],
)
def test_inaturalist_with_any_ranks(levels, lion, classes):
    catalogue = read(json.dumps(INAT), "train.json", levels=levels)
    found = labels_of(catalogue)
    assert (found["train/8.jpg"], found["train/9.jpg"], catalogue.labels.hierarchy.sizes[-1]) == (lion, "", classes)


def test_faults_in_json():
    broken = INAT | {"annotations": [*INAT["annotations"], {"image_id": 9, "category_id": 5}]}
    assert read(json.dumps(broken), "a.json").problems.errors == ["a.json, annotation 3: there is no category 5."]
    with pytest.raises(HierMatchError, match="Did you mean 'family'"):
        read(name="a.json", levels=["famly"])
    for content, message in (
        ("{", "not valid JSON"),
        ("[]", "not COCO"),
        ('{"images": [{"id": 1}], "categories": []}', "no 'file_name'"),
    ):
        with pytest.raises(HierMatchError, match=message):
            read(content, "a.json")


@pytest.fixture
def nabirds():
    """As in the real tree, leaves lie at two depths and some have their parent's name."""
    names = ["Birds", "Ducks, Geese", "Perching Birds", "Crows", "Wood Duck", "Fish Crow", "Blue Jay"]
    names += ["Wood Duck (Male)", "Wood Duck (Female/Eclipse male)", "Fish Crow", "Blue Jay"]
    parents = {1: 0, 2: 0, 3: 2, 4: 1, 5: 3, 6: 3, 7: 4, 8: 4, 9: 5, 10: 6}
    images = [(f"id-{leaf}-{number}", leaf, number < 10) for leaf in (7, 8, 9, 10) for number in range(11)]
    files = {
        "classes.txt": enumerate(names),
        "hierarchy.txt": parents.items(),
        "images.txt": [(image, f"{leaf:04}/{image}.jpg") for image, leaf, _ in images],
        "image_class_labels.txt": [(image, leaf) for image, leaf, _ in images],
        "train_test_split.txt": [(image, int(is_train)) for image, _, is_train in images],
    }
    for image, leaf, _ in images:
        photo(f"data/nabirds/images/{leaf:04}/{image}.jpg")
    for name, pairs in files.items():
        Path("data/nabirds", name).write_text("".join(f"{key} {value}\n" for key, value in pairs))


def test_nabirds_levels_count_up_from_the_leaves(nabirds):
    data = NABirds().load()
    assert (data.hierarchy.sizes, len(data.train), len(data.test)) == ((2, 3, 4), 40, 4)
    assert ("Crows", "Fish Crow", "Fish Crow") in data.hierarchy.paths[-1]
    assert ("Ducks, Geese", "Wood Duck", "Wood Duck (Male)") in data.hierarchy.paths[-1]


@pytest.mark.parametrize(
    "path", sorted(CONFIGS.glob("[bh]*/*nabirds*.py")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_every_nabirds_config_trains_on_stand_ins(nabirds, path):
    options = {"train_cfg.max_iters": 1, "train_dataloader.batch_size": 2, "work_dir": "run"}
    cfg = load_config(path, options | {"model.backbone.name": "test_resnet", "model.backbone.pretrained": False})
    cfg.split.budget = [4] * len(cfg.split.budget)
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        loader.num_workers = 1
    metrics = train(cfg)
    assert (metrics["val"]["images"], metrics["test"]["images"]) == (8, 4)


@pytest.mark.parametrize("link", ["loop", "loop.jpg"])
def test_a_link_to_itself_costs_only_that_link(link):
    for name in ("sorted/cat/a.png", "sorted/cat/z.png", "sorted/dog/b.png"):
        photo(name)
    Path("sorted/cat", link).symlink_to(link)
    catalogue = read(name="sorted")
    assert list(labels_of(catalogue).values()) == ["cat", "cat", "dog"]
    assert [f"{link} was left out" in notice for notice in catalogue.problems.notices] == [True]
