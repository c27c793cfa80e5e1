"""Each benchmark's configs, on stand-in photos in its publisher's layout."""

import json
from pathlib import Path

import numpy as np
import pytest
from mmpretrain.datasets.categories import CUB_CATEGORIES
from PIL import Image

import hiermatch_mm
from hiermatch_mm.apis import train
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.datasets import CIFAR100, CUB, Aircraft, LabelSplit, Photos, SemiINat, SplitSettings
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.images.decode import read_picture
from hiermatch_mm.labels.names.ranks import MAIN_RANKS
from hiermatch_mm.structures import BatchPlan, LabelTable
from tests.support.cifar import write_cifar
from tests.support.parts import tree
from tests.support.photos import photo, quick_fit, write_animals

SPECIES = [
    ("Animalia", "Chordata", "Aves", "Suliformes", "Sulidae", "Morus", "Morus bassanus"),
    ("Animalia", "Arthropoda", "Insecta", "Lepidoptera", "Erebidae", "Catocala", "Catocala fraxini"),
    ("Plantae", "Tracheophyta", "Magnoliopsida", "Rosales", "Moraceae", "Morus", "Morus alba"),
]


def lines(path, rows):
    Path(path).write_text("".join(f"{key} {value}\n" for key, value in rows))


def write_cub(root=Path("data/CUB_200_2011")):
    names = [f"{number:03}.{name}" for number, name in enumerate(CUB_CATEGORIES, start=1)]
    images = [(f"{names[at]}/{number}.jpg", at + 1, int(number > 0)) for at in (0, 83, 199) for number in range(13)]
    for image, *_ in images:
        photo(root / "images" / image)
    lines(root / "classes.txt", enumerate(names, start=1))
    for at, name in enumerate(("images", "image_class_labels", "train_test_split")):
        lines(root / f"{name}.txt", enumerate((row[at] for row in images), start=1))


def write_aircraft(root=Path("data/fgvc-aircraft-2013b/data")):
    paths = [
        ("Boeing", "Boeing 737", "737-700"),
        ("McDonnell Douglas", "F/A-18", "F/A-18"),
        ("ATR", "ATR-42", "ATR-42"),
    ]
    (root / "images").mkdir(parents=True)
    for first, (part, size) in enumerate((("train", 18), ("val", 18), ("test", 3))):
        images = {f"0{first}{number:05}": paths[number % 3] for number in range(size)}
        for image in images:
            picture = Image.new("RGB", (90, 84), "white")
            picture.paste("black", (0, 64, 90, 84))
            picture.save(root / f"images/{image}.jpg", quality=95)
        for at, level in enumerate(("manufacturer", "family", "variant")):
            lines(root / f"images_{level}_{part}.txt", ((image, path[at]) for image, path in images.items()))


def write_semi_inat(root=Path("data/semi-inat")):
    for name in ("l_train/{}/0.jpg", "l_train/{}/1.jpg", "val/{}/0.jpg", "u_train/u{}.jpg", "test/t{}.jpg"):
        for at in range(3):
            photo(root / name.format(at))
    classes = [dict(zip(MAIN_RANKS, path, strict=True), class_id=at) for at, path in enumerate(SPECIES)]
    others = [dict(image_name=f"u{at}.jpg", kingdom=path[0], phylum=path[1]) for at, path in enumerate(SPECIES)]
    (root / "annotation.json").write_text(json.dumps({"annotations": classes, "unlabeled_taxa": others}))
    lines(root / "test.txt", ((f"test/t{at}.jpg", at) for at in range(3)))
    lines(root / "u_train_in.txt", [("u_train/u1.jpg", 1)])


def write_inat21(root=Path("data/inat21")):
    categories = [
        dict(zip(MAIN_RANKS[:-1], path, strict=False), id=at, name=path[-1], specific_epithet=path[-1].split()[1])
        for at, path in enumerate(SPECIES)
    ]
    for part, size in (("train_mini", 36), ("val", 3)):
        images = [dict(id=at, file_name=f"{part}/{at % 3:05}/{at}.jpg") for at in range(size)]
        for image in images:
            photo(root / image["file_name"])
        labels = [dict(id=at, image_id=at, category_id=at % 3) for at in range(size)]
        (root / f"{part}.json").write_text(json.dumps(dict(images=images, categories=categories, annotations=labels)))


WRITERS = {"cub": write_cub, "aircraft": write_aircraft, "semi-inat": write_semi_inat, "inat21": write_inat21}


@pytest.mark.extra
@pytest.mark.parametrize("name", sorted(str(path.relative_to(CONFIGS)) for path in CONFIGS.glob("*/*resnet50_*.py")))
def test_every_benchmarks_config_trains_and_tests(name):
    next(write for key, write in WRITERS.items() if key in name)()
    options = {"train_cfg.max_iters": 1, "train_dataloader.batch_size": 1, "work_dir": "run"}
    options |= {"model.backbone.name": "test_resnet", "model.backbone.pretrained": False}
    options |= {f"{part}_dataloader.num_workers": 0 for part in ("train", "val", "test")}
    found = train(load_config(CONFIGS / name, options))["test"]
    assert found["images"] == 3 and sum(key.endswith("/top1") for key in found) == (7 if "inat" in name else 3)


def test_cub_has_the_usual_tree():
    with pytest.raises(HierMatchError, match="CUB is not in data/CUB_200_2011, which lacks images"):
        CUB()
    write_cub()
    data = CUB().load()
    assert data.hierarchy.sizes == (13, 38, 200) and (len(data.train), len(data.test)) == (36, 3)
    assert data.test.labels.path(2)[:2] == ("Passeriformes", "Parulidae")


def test_aircraft_keep_their_names_and_lose_their_banner():
    write_aircraft()
    data = Aircraft(image_size=32).load()
    assert len(data.train) == 36 and data.test.labels.path(1) == ("McDonnell Douglas", "F/A-18", "F/A-18")
    assert data.train[BatchPlan(np.arange(2))].images.min() > 200


def test_semi_inat_with_and_without_other_species():
    write_semi_inat()
    for out_of_class, phyla in ((True, 3), (False, 1)):
        data = SemiINat(out_of_class).load()
        assert data.train.labels.counts == [6 + phyla] * 2 + [6] * 5 and len(data.val) == 3
        assert [data.test.labels.path(row) for row in range(3)] == SPECIES


def test_the_long_tail_has_its_published_size(tmp_path):
    write_cifar(tmp_path)
    source = CIFAR100(tmp_path, imbalance=100)
    even = source._read("train").take(np.zeros(50_000, dtype=int))
    even = even.relabel(LabelTable.from_finest(even.hierarchy, np.arange(50_000) % 100))
    sizes = source._with_long_tail(even).labels.per_class()[-1]
    assert (sizes.sum(), sizes[0], sizes[-1]) == (10_847, 500, 5)


def test_a_budget_may_be_shares_and_may_have_no_fine_label(run):
    labels = LabelTable.from_finest(tree(2, 2, 2), np.arange(110) % 8)
    split = LabelSplit.draw(labels, SplitSettings((0.104, 0.403, 0.493), val_size=10), 0)
    assert list(map(len, split.labelled)) == [10, 41, 49]
    with pytest.raises(HierMatchError, match="must add up to 1 at most"):
        LabelSplit.draw(labels, SplitSettings((0.5, 0.6)), 0)
    options = {"split.budget": (0, 0.5), "model.algorithm.threshold": 0.95, "train_cfg.val_interval": 30}
    found = run(options=options | {"train_cfg.max_iters": 30})
    assert found["test"]["level0/own_head"] > 90


def test_a_photo_keeps_its_proportions_and_training_sees_all_of_it(tmp_path):
    write_animals(tmp_path)
    ramp = np.tile(np.arange(240, dtype=np.uint8), (60, 1))
    Image.fromarray(ramp).save("photos/0_0.png")
    images = Photos("labels.csv", image_size=12, keep_ratio=True).load().train
    first = np.zeros(40, dtype=int)
    rows = images[BatchPlan(first, np.ones((40, 3)), seed=1)].images[:, 0, 0].numpy().astype(int)
    assert np.abs(rows[:, -1] - rows[:, 0] - 55).max() <= 2 and rows.min() < 20 and rows.max() > 220
    tested = images[BatchPlan(first[:1])].images[0].numpy()
    assert abs(tested.mean() - 119.5) < 1

    quick_fit(steps=1, options={"dataset.keep_ratio": True})
    framing = hiermatch_mm.Model("model").embedder.encoders[0].framing
    assert np.array_equal(read_picture("photos/0_0.png", framing), tested)
