"""mmpretrain's datasets and flat class folders, placed in a tree by a taxonomy."""

from pathlib import Path

import numpy as np
import pytest
from mmpretrain.datasets import BaseDataset
from mmpretrain.datasets.categories import CUB_CATEGORIES
from mmpretrain.registry import DATASETS as THEIRS

from hiermatch_mm.datasets import MMPretrainDataset
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.labels import read_catalogue
from tests.support.photos import labels_of, photo, write_table


def labels(part):
    return {Path(path).stem: part.labels.path(row) for row, path in enumerate(part.pictures())}


@pytest.fixture(autouse=True)
def _folders():
    write_table("tree.csv", [["family", "species"], ["cats", "lion"], ["cats", "lynx"], ["dogs", "wolf"]])
    for seed, name in enumerate(["train/lion/a", "train/wolf/b", "train/cats/c", "val/lynx/d", "more/e"]):
        photo(f"data/{name}.png", seed=seed)


def test_flat_folders_take_their_place_in_a_taxonomy():
    found = labels_of(read_catalogue(["data/train"], taxonomy="tree.csv"))
    assert sorted(found.values()) == ["cats", "cats>lion", "dogs>wolf"]


def test_custom_datasets_train(run):
    parts = {name: dict(type="CustomDataset", data_root=f"data/{name}") for name in ("train", "val")}
    parts["unlabelled"] = dict(type="mmpretrain.CustomDataset", data_root="data/more", with_label=False)
    data = MMPretrainDataset(taxonomy="tree.csv", **parts).load()
    assert labels(data.train) == {"a": ("cats", "lion"), "b": ("dogs", "wolf"), "c": ("cats",), "e": ()}
    dataset = dict(_delete_=True, type="MMPretrainDataset", taxonomy="tree.csv", image_size=8, test=parts.pop("val"))
    metrics = run(
        options={"dataset": dataset | parts, "split": dict(budget=None, val_size=0), "train_cfg.max_iters": 2}
    )
    assert metrics["test"]["images"] == 1


def test_imagenet_goes_by_its_folders():
    Path("data/meta").mkdir()
    Path("data/meta/train.txt").write_text("lion/a.png 291\nwolf/b.png 269\n")
    train = dict(type="ImageNet", data_root="data", split="train")
    assert labels(MMPretrainDataset(train, "tree.csv", names="folders").load().train)["b"] == ("dogs", "wolf")
    with pytest.raises(HierMatchError, match="two classes named"):
        MMPretrainDataset(train, "tree.csv")


def test_cub():
    Path("data/train").rename("data/images")
    Path("data/images.txt").write_text("1 lion/a.png\n2 wolf/b.png\n")
    Path("data/image_class_labels.txt").write_text("1 1\n2 200\n")
    Path("data/train_test_split.txt").write_text("1 1\n2 0\n")
    write_table("birds.csv", [["family", "species"], *([name.split("_")[-1], name] for name in CUB_CATEGORIES)])
    train, test = (dict(type="CUB", data_root="data", split=split) for split in ("train", "test"))
    data = MMPretrainDataset(train, "birds.csv", test=test).load()
    assert labels(data.train) == {"a": ("Albatross", "Black_footed_Albatross")}
    assert labels(data.test) == {"b": ("Yellowthroat", "Common_Yellowthroat")}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(data_root="data/train", pipeline=[dict(type="PackInputs")]), "data_preprocessor"),
        (dict(data_root="data/train", classes=["cats", "lion", "wulf"]), r"dataset.train, image 3.*wolf"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(HierMatchError, match=message):
        MMPretrainDataset(dict(type="CustomDataset", **settings), "tree.csv").load()


def test_a_dataset_that_holds_its_images_in_memory():
    images = np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8)

    @THEIRS.register_module(force=True)
    class InMemory(BaseDataset):
        METAINFO = {"classes": ("lynx", "wolf", "lion")}

        def load_data_list(self):
            return [dict(img=images[at], gt_label=at % 3) for at in range(12) if (at > 8) == self.test_mode]

    Path("classes.csv").write_text("family,species\ncats,lynx\ndogs,wolf\ncats,lion\n")
    train = dict(type="InMemory", ann_file="")
    data = MMPretrainDataset(train, "classes.csv", test=train | {"test_mode": True}).load()
    assert np.array_equal(np.stack(data.train.pictures() + data.test.pictures()), images)
    assert [data.test.labels.path(row) for row in range(3)] == [("cats", "lynx"), ("dogs", "wolf"), ("cats", "lion")]
