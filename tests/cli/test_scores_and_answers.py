"""What `fit` says, how far answers go, drift, and calibration at a new site."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hiermatch_mm
from hiermatch_mm.errors import HierMatchError, Notice
from tests.support.photos import ANIMALS, LEVELS, TINY, contents, hiermatch, photo, table, write_animals, write_table

pytestmark = pytest.mark.filterwarnings("ignore:Answers are not calibrated")
ENCODER = ["--backbone", "test_resnet", "--image-size", 32, "--cfg-options", "model.encoders.0.pretrained=False"]


@pytest.fixture
def truth(tmp_path):
    return write_animals(tmp_path, per_class=24)


def metrics():
    return json.loads(Path("model/metrics.json").read_text())


def test_fit_ends_in_plain_words_and_the_report_leads_with_them(truth, capsys):
    Path("labels.csv").write_text(
        Path("labels.csv").read_text().replace("0_0.png,Felidae,Panthera,leo", "0_0.png,,,onca")
    )
    hiermatch("fit", "labels.csv", "--out", "model", *ENCODER)
    lines, val = capsys.readouterr().out.strip().splitlines(), metrics()["val"]
    assert "look wrong: 1." in (doubts := lines.pop(2)) and "hiermatch audit" in doubts
    assert f"right species for {val['top1']:.1f}%, give or take {val['margin']:.1f} points" in lines[0]
    assert "names the species for" in lines[1] and "The 30 photos with only a coarser label" in lines[2]
    assert lines[3].startswith("Weakest classes: Panthera > onca (12 of 13 right") and len(lines) == 6
    page = Path("model/report.html").read_text(encoding="utf-8")
    places = [page.index(text) for text in (lines[0], 'id="weakest"', "0_0.png")]
    assert places == sorted(places)


def test_a_network_keeps_its_losses_for_the_log_and_tells_novelty(truth, capsys):
    options = ["--image-size", 12, "--cfg-options", "model.backbone.channels=(8,16)", "split.val_size=0.5"]
    hiermatch("fit", "truth.csv", "--out", "model", "--recipe", "scratch", "--steps", 60, *options)
    printed = capsys.readouterr().out
    assert "loss" not in printed and "give or take" in printed and "loss_sup" in Path("model/history.jsonl").read_text()
    page = Path("model/report.html").read_text(encoding="utf-8")
    assert page.index("Classes, worst first") < page.index("Learning curves")
    known, green = hiermatch_mm.Predictor("model").predict(["photos/0_0.png", photo("green.png", (20, 220, 20))])
    assert known.answer == "leo" and known.novelty < min(0.5, green.novelty)


@pytest.mark.parametrize("taxonomy", [None, "classes.csv"])
def test_with_coarse_labels_only_answers_and_scores_stop_there(truth, taxonomy):
    write_table("classes.csv", [LEVELS, *(path if path[0] == "Felidae" else ["Canidae", "", ""] for path in ANIMALS)])
    write_table("coarse.csv", [["image", *LEVELS], *([name, path[0], "", ""] for name, path in truth.items())])
    predictor = hiermatch_mm.fit("coarse.csv", "model", taxonomy=taxonomy, **TINY)
    val = metrics()["val"]
    assert val["top1"] == val["family/top1"] and not {"genus/top1", "species/top1"} & val.keys()
    found = list(predictor.predict(truth, closed_set=True))
    assert {row.answer_level for row in found} == {"family"}
    assert not taxonomy or max(row.confidence[-1] for row in found if row.answer == "Felidae") <= 0.5
    with pytest.warns(Notice, match="flatters"):
        assert "species/top1" not in hiermatch_mm.evaluate(predictor, "coarse.csv")


def test_one_class_and_identical_images_are_named_as_such(truth, capsys):
    write_table("one.csv", [["image", "kind"], *([name, "cat"] for name in truth)])
    hiermatch("fit", "one.csv", "--out", "model", *ENCODER)
    assert "there is only one kind" in capsys.readouterr().out and "top1" not in metrics()["val"]
    for name in truth:
        photo(name)
    hiermatch("fit", "truth.csv", "--out", "model", "--overwrite", *ENCODER)
    printed = capsys.readouterr()
    assert "All 120 images are identical" in printed.err and "accuracy is unknown" in printed.out


@pytest.mark.parametrize("find_groups", [True, False])
def test_evaluate_knows_training_photos_under_any_name(truth, find_groups):
    options = TINY["options"] | {"dataset.find_groups": find_groups}
    predictor = hiermatch_mm.fit("labels.csv", "model", **TINY | {"options": options})
    copies = [shutil.copy(f"photos/0_{number}.png", f"other_{number}.png") for number in (0, 1, 3)]
    write_table("other.csv", [["image", "species"], *([name, "leo"] for name in copies)])
    with pytest.warns(Notice, match="trained on 2 of these 3 photos"):
        hiermatch_mm.evaluate(predictor, "other.csv")


def test_answers_are_judged_only_on_labels_that_can(truth, capsys):
    hiermatch("fit", "labels.csv", "--out", "model", *ENCODER)
    write_table("coarse.csv", [["image", "family"], *([name, path[0]] for name, path in truth.items())])
    hiermatch("evaluate", "model", "coarse.csv")
    assert "no label goes deep enough" in capsys.readouterr().out


@pytest.mark.extra
def test_a_new_site_is_noticed_and_calibrated_without_refitting(truth, capsys):
    import onnxruntime

    hiermatch("fit", "truth.csv", "--out", "model", *ENCODER, "model.amp=False")
    site = {  # its light is dim and green
        photo(f"site/{kind}_{number}.png", np.array(colour) * 0.55 + (0, 50, 0), seed=1000 + 50 * kind + number): path
        for kind, (path, colour) in enumerate(ANIMALS.items())
        for number in range(16)
    }
    write_table("few.csv", [["image", *LEVELS], *([name, *path] for name, path in list(site.items())[::2])])

    def predict(folder="site"):
        capsys.readouterr()
        hiermatch("predict", "model", folder, "--out", "found.csv")
        return table("found.csv"), "look unlike the training photos" in capsys.readouterr().err

    (before, drifted), saved = predict(), contents("model")
    assert drifted and not predict("photos")[1]
    with pytest.warns(Notice, match="120 photos are left out"):
        result = hiermatch_mm.calibrate("model", ["few.csv", "truth.csv"])
    after, drifted = predict()
    assert not drifted and result["images"] == 40 and result["after"]["accuracy"] >= 90
    assert [row["species_confidence"] for row in after] == [row["species_confidence"] for row in before]
    assert sum(row["answer_level"] == "species" for row in after) > sum(
        row["answer_level"] == "species" for row in before
    )

    hiermatch("export", "model", "--out", "model.onnx")
    framing = hiermatch_mm.Predictor("model").network.encoders[0].framing
    pixels = np.stack([framing.apply(Image.open(row["image"])) for row in after])
    depths, novelty = onnxruntime.InferenceSession("model.onnx").run(["answer_depth", "novelty"], {"images": pixels})
    assert np.mean([["", *LEVELS][at] == row["answer_level"] for at, row in zip(depths, after, strict=True)]) > 0.97
    assert novelty == pytest.approx([float(row["novelty"]) for row in after], abs=1e-3)

    hiermatch("calibrate", "model", "--reset")
    assert predict()[0] == before and contents("model").keys() == saved.keys()
    hiermatch("fit", "truth.csv", "--out", "model", "--overwrite", *ENCODER)


def test_too_few_labels_leave_the_model_alone(truth):
    hiermatch_mm.fit("labels.csv", "model", **TINY)
    saved = contents("model")
    write_table("few.csv", [["image", "species"], ["photos/0_3.png", "leo"], ["photos/1_3.png", "onca"]])
    with pytest.raises(HierMatchError, match=r"takes 20 photos.*there are 2"):
        hiermatch_mm.calibrate("model", "few.csv")
    assert contents("model") == saved


def test_suggest_leaves_complete_labels_and_follows_a_renamed_class(truth):
    names = {"leo": ["Fruit", "Apple", "Gala"], "onca": ["Fruit", "Banana", ""], "rufus": ["Fruit", "Apple", "Fuji"]}
    rows = [
        [name, *(names[path[-1]] if at % 2 else [""] * 3)]
        for at, (name, path) in enumerate(truth.items())
        if path[-1] in names
    ]
    write_table("shop.csv", [["image", "aisle", "kind", "variety"], *rows])
    predictor = hiermatch_mm.fit("shop.csv", "model", **TINY)
    Path("shop.csv").write_text(Path("shop.csv").read_text().replace("Gala", "Royal Gala"))
    found = hiermatch_mm.suggest(
        predictor, "shop.csv", 100, rename=write_table("names.csv", [["old", "new"], ["Gala", "Royal Gala"]])
    )
    assert len(found) == 36 and not any(row.label for row in found)
    assert {row.candidates[0][0][-1] for row in found if truth[f"photos/{Path(row.image).name}"][-1] == "leo"} == {
        "Royal Gala"
    }
    assert "Gala" not in {path[-1] for row in found for path, _ in row.candidates}


def test_labels_from_suggest_are_known_as_such(truth):
    hiermatch("fit", "labels.csv", "--out", "model", *ENCODER)
    hiermatch("suggest", "model", "labels.csv", "-n", 9, "--out", "todo.csv")
    todo = [row | dict(zip(LEVELS, truth[row["image"]], strict=True)) for row in table("todo.csv")]
    write_table("todo.csv", [todo[0].keys(), *(row.values() for row in todo)])
    hiermatch("fit", "labels.csv", "todo.csv", "--out", "model", "--overwrite", *ENCODER)
    assert metrics()["val"]["images"] == 60
