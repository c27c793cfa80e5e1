"""The practitioner's commands, from photos to predictions."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import hiermatch_mm
from hiermatch_mm import apis
from hiermatch_mm.config import load_config
from hiermatch_mm.errors import HierMatchError
from tests.support.photos import LEVELS, hiermatch, photo, table, write_animals, write_table
from tests.support.runs import FIXTURES, fault, load

SCRATCH = [
    "--recipe",
    "scratch",
    "--steps",
    "60",
    "--image-size",
    "12",
    "--cfg-options",
    "model.backbone.channels=(8,16)",
]


def names(row):
    return tuple(row[level].removeprefix("'") for level in LEVELS)


@pytest.fixture
def truth(tmp_path):
    return write_animals(tmp_path)


@pytest.fixture
def model(truth):
    hiermatch("fit", "labels.csv", "--out", "model", *SCRATCH)
    return "model"


def test_help_imports_nothing_heavy():
    code = (
        "import sys\nfrom hiermatch_mm.cli.main import main\ntry: main(['fit', '--help'])\nfinally: print(*sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--recipe" in output and not {"torch", "numpy", "mmengine"} & set(output.split())


def test_check(truth, capsys):
    hiermatch("check", "labels.csv", "--json")
    found = json.loads(capsys.readouterr().out)
    expected = {"images": 60, "levels": LEVELS, "classes": [2, 4, 5], "labelled": [45, 35, 30], "errors": []}
    assert found.items() >= expected.items()
    for number in range(12):
        for kind in (0, 1):
            Path(f"photos/{kind}_{number}.png").unlink()
    hiermatch("check", "labels.csv", code=1)
    output = capsys.readouterr().out
    assert "24 files are missing" in output and "family > genus > species" in output and "<b>x</b> (6)" in output


def test_a_moved_model_predicts_real_paths_and_marks_bad_images(model, truth, capsys):
    assert json.loads(Path("model/metrics.json").read_text())["no_score"].endswith("are too few")
    shutil.move(model, "moved")
    Path("labels.csv").unlink()
    Path("photos/broken.jpg").write_text("?")
    photo("=odd.png", (220, 40, 40))
    hiermatch("predict", "moved", "photos", "gone.jpg", "=odd.png", "--out", "found.csv", code=1)
    assert "not calibrated" in capsys.readouterr().err

    rows = {row["image"]: row for row in table("found.csv")}
    assert list(rows["gone.jpg"])[:3] == ["image", "family", "family_confidence"] and len(rows) == 63
    assert (rows["gone.jpg"]["error"], rows["photos/broken.jpg"]["family"]) == ("the file is missing", "")
    assert rows["./=odd.png"]["species"] == "leo" and rows["photos/4_0.png"]["genus"] == "'=1+1"
    for image, path in truth.items():
        confidence = [float(rows[image][f"{level}_confidence"]) for level in LEVELS]
        assert names(rows[image]) == path and confidence == sorted(confidence, reverse=True)


def test_evaluate_scores_each_level_on_its_own_labels(model, capsys):
    rows = [
        ["image", *LEVELS, "split"],
        ["photos/0_0.png", "Felidae", "Panthera", "leo", "test"],
        ["photos/0_1.png", "", "", "onca", "test"],  # the photo is a lion
        ["photos/2_0.png", "Felidae", "Lynx", "lynx", "test"],  # a class that the model lacks
        ["photos/3_0.png", "Canidae", "", "", "test"],
        ["photos/3_1.png", "Felidae", "", "", "train"],
    ]
    capsys.readouterr()
    hiermatch("evaluate", model, write_table("new.csv", rows), "--json", "--accuracy", "0.01")
    printed = capsys.readouterr()
    found = json.loads(printed.out)
    assert [found[f"{level}/images"] for level in LEVELS] == [4, 3, 3] and "Lynx > lynx" in printed.err
    assert [found[f"{level}/top1"] for level in LEVELS] == pytest.approx([100, 100, 100 / 3])
    assert found["top5"] == pytest.approx(200 / 3)
    assert (
        found["answers"]["accuracy"] == pytest.approx(100 / 3) and found["answers"]["share_by_level"]["species"] == 100
    )


@pytest.mark.extra
@pytest.mark.parametrize("recipe", ["scratch", "frozen"])
def test_the_test_tool_predict_and_onnx_agree(truth, recipe):
    import onnxruntime

    # Labels that colour does not explain, so that the answers are close calls.
    rows = [["image", *LEVELS, "split"]]
    kinds = sorted(set(truth.values()))
    rows += [[image, *kinds[at * at % 7 % 5], "train" if at % 3 else "test"] for at, image in enumerate(truth)]
    crop = {"data_preprocessor.test": [dict(type="CenterCrop", size=28)]}
    settings = {"backbone": "test_resnet", "steps": 15, "options": crop}
    if recipe == "frozen":
        encoder = dict(backbone=dict(type="ConvNet", channels=(8, 16)))
        settings = {"options": {"model.encoders": [encoder], "model.amp": False}}
    predictor = hiermatch_mm.fit(write_table("odd.csv", rows), "model", recipe=recipe, image_size=32, **settings)
    tested = [row for row in rows if row[-1] == "test"]
    with pytest.warns(apis.Notice):
        predictions = list(predictor.predict(row[0] for row in tested))
    scores = apis.test(load_config("model/config.py"), "model/model.pth")
    for at, level in enumerate(LEVELS):
        right = [found.names[at] == row[1 + at] for found, row in zip(predictions, tested, strict=True)]
        assert scores[f"{level}/top1"] == pytest.approx(100 * np.mean(right))

    hiermatch("export", "model", "--out", "model.onnx")
    assert os.fsencode(Path(hiermatch_mm.__file__).parent) not in Path("model.onnx").read_bytes()
    session = onnxruntime.InferenceSession("model.onnx")
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    pixels = np.stack([Image.open(row[0]).resize((32, 32), Image.BICUBIC) for row in tested]).transpose(0, 3, 1, 2)
    for count in (1, len(pixels)):
        paths, confidence, _, depths, novelty = session.run(None, {"images": pixels[:count]})
        assert [[None, *LEVELS][depth] for depth in depths] == [row.answer_level for row in predictions[:count]]
        assert np.allclose(novelty, [row.novelty for row in predictions[:count]], atol=1e-3)
        assert [tuple(map(list.__getitem__, classes, path)) for path in paths] == [
            row.names for row in predictions[:count]
        ]
        assert np.allclose(confidence, [row.confidence for row in predictions[:count]], atol=1e-4)


def test_the_saved_config_repeats_the_fit_and_any_checkpoint_predicts(model):
    hiermatch("train", "model/config.py", "--work-dir", "again")
    torch.testing.assert_close(
        load("again/best.pth")["state_dict"], load("model/model.pth")["state_dict"], rtol=0, atol=0
    )
    for source in ("again", "again/iter_60.pth", "model"):
        hiermatch("predict", source, "photos/1_0.png", "--out", "one.csv")
        assert table("one.csv")[0]["species"] == "onca"


def test_fit_takes_a_folder_and_any_config_offline(truth, monkeypatch):
    for image, path in truth.items():
        depth = 1 if image.endswith("_3.png") else 3
        target = Path("sorted", *(name.replace("/", "") for name in path[:depth]))
        target.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, target)
    monkeypatch.setattr("socket.socket", None)
    recipe = "configs/hiermatch/fixmatch_convnet_cifar100-cpu.py"
    predictor = hiermatch_mm.fit("sorted", "model", recipe=recipe, levels=LEVELS, steps=2)
    assert (predictor.hierarchy.sizes, predictor.network.encoders[0].framing.shape) == ((2, 4, 5), (3, 32, 32))
    assert not Path("data").exists()


def test_scratch_with_another_backbone_downloads_nothing(truth, monkeypatch):
    monkeypatch.setattr("socket.socket", None)
    config = hiermatch_mm.fit("labels.csv", "model", recipe="scratch", backbone="test_resnet", steps=1).meta.config
    assert (config["model"]["backbone"]["pretrained"], config["optim_wrapper"]["optimizer"]["type"]) == (False, "SGD")


def test_a_model_is_replaced_only_on_request_and_only_by_a_finished_one(model, capsys):
    before = Path("model/model.pth").read_bytes()
    hiermatch("fit", "labels.csv", "--out", model, *SCRATCH, code=1)
    assert "--overwrite" in capsys.readouterr().err
    settings = dict(recipe="scratch", steps=60, image_size=12, options={"model.backbone.channels": (8, 16)})
    with pytest.raises(KeyboardInterrupt):
        hiermatch_mm.fit(
            "labels.csv", model, **settings | {"options": settings["options"] | fault(9, "SIGINT")}, overwrite=True
        )
    assert Path("model/model.pth").read_bytes() == before
    expected = load("model/model.pth")["state_dict"]
    hiermatch_mm.fit("labels.csv", model, **settings, resume=True)
    assert "at step 9" in capsys.readouterr().out
    torch.testing.assert_close(load("model/model.pth")["state_dict"], expected, rtol=0, atol=0)


def test_a_version_1_model_folder_still_predicts(truth):
    hiermatch("predict", FIXTURES / "model_v1", "photos", "--out", "found.csv")
    assert {row["image"]: names(row) for row in table("found.csv")} == truth


@pytest.mark.parametrize(
    "backbone",
    [
        {"type": "os.mkdir", "path": "ran"},
        {"type": "mmpretrain.ResNet", "depth": 18, "norm_cfg": {"type": "os.mkdir"}},
        {"type": "mmpretrain.HuggingFaceClassifier", "model_name": "x"},
    ],
)
def test_a_checkpoint_can_name_only_registered_parts(backbone):
    checkpoint = load(FIXTURES / "model_v1" / "model.pth")
    checkpoint["meta"]["model"]["backbone"] = backbone
    torch.save(checkpoint, "odd.pth")
    with pytest.raises(HierMatchError, match="not registered"):
        hiermatch_mm.Predictor("odd.pth")
    assert not Path("ran").exists()


def test_predictions_are_made_as_the_paths_arrive(truth):
    predictor, taken = hiermatch_mm.Predictor(FIXTURES / "model_v1"), []

    def endless():
        while True:
            taken.append(1)
            yield "photos/0_0.png"

    with pytest.warns(apis.Notice):
        assert next(predictor.predict(endless())).names[-1] == "leo"
    assert len(taken) <= 9 * predictor.embedder.batch_size


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "label.csv"], "Did you mean labels.csv?"),
        (["fit", "labels.csv", "--out", "m", "--recipe", "fintune"], "Did you mean 'finetune'?"),
        (["fit", "labels.csv", "--out", "m", "--backbone", "resnet81"], "timm has no model 'resnet81'. Did you mean"),
        (["fit", "labels.csv", "--out", "m", "--backbone", "resnet18", "--weights", "w.pth"], "no weights file"),
        (["evaluate", FIXTURES / "model_v1", "labels.csv", "--levels", "family,speceis"], "Did you mean 'species'?"),
        (["predict", "photos", "photos", "--out", "x.csv"], "holds no model"),
        (["predict", FIXTURES / "model_v1", FIXTURES / "model_v1", "--out", "x.csv"], "no images in"),
        (["predict", FIXTURES / "model_v1", "photos", "--out", "x.csv", "--accuracy", "90"], "such as 0.9"),
    ],
)
def test_mistakes_get_a_message(truth, capsys, arguments, message):
    hiermatch(*arguments, code=1)
    assert message in capsys.readouterr().err and not Path("x.csv").exists() and not Path("m").exists()
