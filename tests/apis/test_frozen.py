"""The frozen recipe, from labels of any kind to predictions."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import hiermatch_mm
from hiermatch_mm.config import load_config
from hiermatch_mm.errors import HierMatchError, Notice
from hiermatch_mm.labels import read_catalogue
from hiermatch_mm.structures import Description
from tests.support.encoders import write_clip
from tests.support.photos import ANIMALS, LEVELS, TINY, contents, hiermatch, photo, table, write_animals, write_table

pytestmark = pytest.mark.filterwarnings("ignore:Answers are not calibrated")
RESNET = dict(name="test_resnet", pretrained=False, image_size=32)


@pytest.fixture(autouse=True)
def truth(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.connect", None)
    write_table("classes.csv", [LEVELS, *ANIMALS])
    return write_animals(tmp_path)


def test_it_keeps_every_label_and_needs_no_steps(truth):
    with pytest.warns(Notice, match="--steps has no effect"):
        predictor = hiermatch_mm.fit("labels.csv", "model", steps=5, **TINY)
    assert predictor.meta.labelled == [45, 35, 30] and len(predictor.meta.calibration_set) == 30
    assert {found.image: found.names for found in predictor.predict(truth)} == truth
    assert [path.name for path in Path("model").iterdir() if path.is_dir()] == []


@pytest.mark.extra
def test_joined_encoders_open_anywhere_and_export_with_an_input_each(truth):
    import onnxruntime

    folder = write_clip("secret_client")
    hiermatch_mm.fit("labels.csv", "model", options={"model.encoders": [RESNET, dict(name=folder)], "model.amp": False})
    shutil.rmtree(folder)
    shutil.rmtree(".cache")
    assert not any(
        b"secret_client" in content or b"token_embedding" in content for content in contents("model").values()
    )
    predictor = hiermatch_mm.Predictor("model")
    assert predictor.network.head.names["1"].norm(dim=1) == pytest.approx([1] * 5)
    predictions = list(predictor.predict(truth))
    assert {found.image: found.names for found in predictions} == truth

    hiermatch("export", "model", "--out", "model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    inputs = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    assert [(name, about["shape"][1], about["mode"]) for name, about in inputs.items()] == [
        ("images", 32, "crop"),
        ("images_2", 24, "crop"),
    ]
    pixels = [np.stack([part.framing.apply(Image.open(path)) for path in truth]) for part in predictor.network.encoders]
    (confidence,) = session.run(["confidence"], dict(zip(inputs, pixels, strict=True)))
    assert np.allclose(confidence, [found.confidence for found in predictions], atol=1e-4)


@pytest.mark.parametrize("labels", ["photos", "images.csv", "empty.csv"])
def test_without_labels_it_names_classes_and_claims_nothing(truth, labels, capsys, monkeypatch):
    write_table("images.csv", [["image"], *([name] for name in truth)])
    write_table("empty.csv", [["image", *LEVELS], *([name, "", "", ""] for name in truth)])
    monkeypatch.setattr("hiermatch_mm.estimators.evidence._SIGN_OF_NAMES", 1.0)
    hiermatch("fit", labels, "--taxonomy", "classes.csv", "--backbone", write_clip(), "--out", "model")
    printed = capsys.readouterr()
    assert "no sign of working" in printed.err and "accuracy is unknown" in printed.out and "Top-1" not in printed.out
    assert "no sign of working" in Path("model/report.html").read_text(encoding="utf-8")
    hiermatch("predict", "model", "photos", "--out", "found.csv")
    assert all(row["species"] and not row["answer"] for row in table("found.csv"))

    hiermatch("suggest", "model", labels, "-n", 10, "--out", "todo.csv")
    write_table("todo.csv", [["image", *LEVELS], *([row["image"], *truth[row["image"]]] for row in table("todo.csv"))])
    refitted = hiermatch_mm.fit([labels, "todo.csv"], "again", taxonomy="classes.csv", backbone="clip")
    assert hiermatch_mm.evaluate(refitted, "truth.csv")["top1"] > 90


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "list the classes in --taxonomy"),
        ({"taxonomy": "classes.csv", **TINY}, "an encoder with a text side"),
        ({"taxonomy": "classes.csv", "recipe": "scratch"}, "Only the frozen recipe"),
    ],
)
def test_what_cannot_do_without_labels_says_why(settings, message):
    with pytest.raises(HierMatchError, match=message):
        hiermatch_mm.fit("photos", "model", **settings)
    assert not Path("model").exists()


def test_a_taxonomy_describes_its_classes():
    rows = [
        ["Common name", "kind", "code", "description"],
        ["lion", "cat", "b7", "NA"],
        ["", "dog", "a1", "grey,\nlarge"],
    ]
    write_table(
        "described.csv", [*rows, ["", "dog", "a2", ""], ["nothing", "Blank", "", ""], ["all cats", "cat", "", ""]]
    )
    catalogue = read_catalogue(["photos"], taxonomy="described.csv")
    assert catalogue.labels.hierarchy.levels == ("kind", "code")
    assert {catalogue.labels.hierarchy.names[-1][at]: words for at, words in catalogue.descriptions.items()} == {
        "b7": Description("lion"),
        "a1": Description("", "grey, large"),
        "Blank": Description("nothing"),
    }


@pytest.mark.parametrize("settings", [TINY, dict(recipe="scratch", steps=3, image_size=8, amp=True)])
def test_a_dataframe_fits_as_its_file_does(settings):
    frame, classes = pd.read_csv("labels.csv").set_index("image"), pd.read_csv("classes.csv")
    first = hiermatch_mm.fit("labels.csv", "first", taxonomy="classes.csv", **settings)
    second = hiermatch_mm.fit(frame, "second", taxonomy=classes, **settings)
    assert list(first.predict("photos")) == list(second.predict("photos"))
    assert hiermatch_mm.evaluate(second, pd.read_csv("truth.csv")) == hiermatch_mm.evaluate(first, "truth.csv")


def test_a_dataframes_numbers_and_errors():
    frame = pd.DataFrame({"path": [Path(f"photos/0_{at}.png") for at in range(3)], "label": [3, None, 12]})
    assert hiermatch_mm.check(frame).labels.hierarchy.names == (("12", "3"),)
    frame.loc[2, "path"] = "gone.png"
    assert hiermatch_mm.check(frame).bad_images[0].startswith("DataFrame, row 4")


def test_images_in_memory_predict_as_their_files_do():
    predictor = hiermatch_mm.fit("labels.csv", "model", **TINY | {"options": TINY["options"] | {"model.amp": False}})
    (expected,), image = predictor.predict("photos/1_0.png"), Image.open("photos/1_0.png")
    array, turned = np.asarray(image), image.transpose(Image.Transpose.ROTATE_90)
    turned.getexif()[0x0112] = 6
    given = [
        image,
        array,
        array / 255,
        turned,
        image.convert("RGBA"),
        array[None],
        array.transpose(2, 0, 1),
        array * 1.0,
    ]
    *same, channels_first, out_of_range = found = list(predictor.predict(given))
    assert [row.image for row in found] == [f"#{at}" for at in range(8)]
    for row in (*same, *predictor.predict(array), *predictor.predict(image)):
        assert row.names == expected.names and row.confidence == pytest.approx(expected.confidence, abs=1e-4)
    assert "(3, 30, 40)" in channels_first.error and "from 0 to 1" in out_of_range.error


def test_the_research_tools_take_a_frozen_config(capsys):
    dataset = dict(labels="truth.csv", test="test.csv")
    write_table("test.csv", [["image", "species"], [photo("new.png", (220, 40, 40), seed=999), "leo"]])
    Path("mine.py").write_text(
        f'_base_ = "{{{{$HIERMATCH_CONFIGS:}}}}/recipes/frozen.py"\ndataset = {dataset}\n'
        f"model = dict(encoders=[{RESNET}])\nsplit = dict(budget=(10, 20))\n"
    )
    hiermatch("train", "mine.py")
    saved = contents("work_dirs/mine")
    hiermatch("train", "mine.py", "--resume")
    hiermatch("train", "mine.py", "--work-dir", "work_dirs/mine", code=1)
    hiermatch("train", "mine.py", "--resume", "--cfg-options", "randomness.seed=1", code=1)
    assert contents("work_dirs/mine") == saved and "other labels" in capsys.readouterr().err
    hiermatch("test", "mine.py", "work_dirs/mine/best.pth", "--out", "scores.json")
    hiermatch("report", "work_dirs/mine", "--out", "page.html")
    metrics = json.loads(Path("work_dirs/mine/metrics.json").read_text())
    assert json.loads(Path("scores.json").read_text()) == metrics["test"] and metrics["val"]["images"] >= 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_cfg.max_iters": 5}, "train_cfg has no meaning"),
        ({"model.backbone.name": "resnet18"}, "Set model.encoders"),
        ({"model.head.penalti": 1}, "Did you mean 'penalty'"),
        ({"model.encoders.0.weight": "x"}, "Did you mean 'weights'"),
    ],
)
def test_settings_without_a_meaning_are_refused(options, message):
    with pytest.raises(HierMatchError, match=message):
        load_config("configs/recipes/frozen.py", options)


def test_labels_are_read_without_torch():
    code = "import sys, hiermatch_mm.labels as labels; labels.read_catalogue(['labels.csv']); print(*sys.modules)"
    assert (
        "torch"
        not in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
