"""A model folder can be handed to anyone, and those of earlier versions still open."""

import base64
import io
import json
import os
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image

import hiermatch_mm
from hiermatch_mm.errors import HierMatchError, Notice
from hiermatch_mm.models import ConvNet
from hiermatch_mm.registry import MODELS
from tests.support.photos import ANIMALS, TINY, contents, hiermatch, quick_fit, write_animals
from tests.support.runs import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore:Answers are not calibrated")
JPEG = "/9j/"  # how one starts, in base 64


@pytest.fixture(autouse=True)
def _photos(tmp_path):
    write_animals(tmp_path)


@pytest.fixture
def version_1():
    """A fit with each recipe, and a stopped one, as commit 7b92379 wrote them. Their logs are emptied."""
    with zipfile.ZipFile(FIXTURES / "fits_v1.zip") as archive:
        archive.extractall()


def thumbnails(page):
    found = re.findall(r'image/jpeg;base64,([^"]+)', Path(page).read_text(encoding="utf-8"))
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


@pytest.mark.parametrize("recipe", ["frozen", "finetune"])
def test_it_holds_no_photo_and_no_path(tmp_path, recipe):
    private = tmp_path / "secret_client"
    write_animals(private)
    Path(private, "labels.csv").write_text(Path("labels.csv").read_text().replace("0_0.png", "4_3.png"))
    torch.save(timm.create_model("test_efficientnet").state_dict(), private / "start.pth")
    files = dict(taxonomy=private / "truth.csv", weights=private / "start.pth")
    options = {
        "dataset.test": "secret_client/test.csv",
        "dataset.images": "secret_client",
        **({} if recipe == "frozen" else {"default_hooks.frozen_start": None}),  # so that it makes mistakes
    }
    Path(private, "test.csv").write_text("image,species\nphotos/0_3.png,leo\n")
    settings = dict(backbone="test_efficientnet", image_size=16, levels=["family", "genus", "species"])
    settings["steps"] = None if recipe == "frozen" else 2
    hiermatch_mm.fit(private / "labels.csv", private / "model", recipe=recipe, options=options, **files, **settings)

    shutil.move(private / "model", "handed")
    assert json.loads(Path("handed/mistakes.json").read_text())
    for path, content in contents("handed").items():
        for secret in ("secret_client", tmp_path.name, Path(hiermatch_mm.__file__).parent, "image/jpeg", f'"{JPEG}'):
            assert os.fsencode(secret) not in content, (path, secret)
    with pytest.warns(Notice, match="flatters"):
        hiermatch_mm.evaluate(hiermatch_mm.Predictor("handed"), private / "labels.csv")
    shutil.rmtree(private)
    assert len(list(hiermatch_mm.Predictor("handed").predict("photos"))) == 60


def test_thumbnails_are_made_on_request_outside_it(capsys):
    quick_fit(steps=1, options={"split.val_size": 0.5})
    mistakes = json.loads(Path("model/mistakes.json").read_text())
    Path("moved").mkdir()
    for number, path in enumerate(Path("photos").iterdir()):
        path.rename(f"moved/renamed_{number}.png")
    hiermatch("report", "model", "--photos", "moved", "--out", "page.html")
    assert len(thumbnails("page.html")) == len(mistakes) > 0
    for picture, mistake in zip(thumbnails("page.html"), mistakes, strict=True):
        assert np.abs(np.mean(picture, axis=(0, 1)) - ANIMALS[tuple(mistake["label"])]).max() < 10

    hiermatch("report", "model", "--photos", "moved", "--out", "model/pages/page.html", code=1)
    hiermatch("report", "model", "--photos", "photos", "--out", "page.html")
    printed = capsys.readouterr().err
    assert "holds no photos" in printed and "were not found" in printed and not Path("model/pages").exists()


@pytest.mark.parametrize("recipe", ["frozen", "finetune", "scratch"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_earlier_version_predicts_as_it_did_and_can_be_replaced(version, recipe):
    shutil.unpack_archive(FIXTURES / f"fits_v{version}.zip")
    expected = json.loads(Path("expected.json").read_text())[recipe]
    for found in hiermatch_mm.Predictor(recipe).predict(list(expected)):
        assert list(found.names) == expected[found.image]["names"]
        assert found.confidence == pytest.approx(expected[found.image]["confidence"], abs=1e-4)
        if version == 3:
            assert found.answer == expected[found.image]["answer"]
            assert found.novelty == pytest.approx(expected[found.image]["novelty"], abs=1e-4)
    hiermatch("report", recipe, "--out", "page.html")
    assert len(thumbnails("page.html")) == Path(recipe, "mistakes.json").read_text().count('"jpeg"')

    hiermatch("predict", recipe, "photos", "--out", f"{recipe}/found.csv")  # this starts a record there
    if version == 1:  # it has no checksums, so nothing says that its files are still ours
        with pytest.raises(HierMatchError, match="choose another --out"):
            quick_fit(out=recipe, overwrite=True, steps=1)
        return
    if version == 3:
        before = list(hiermatch_mm.Model(recipe).predict("photos"))
        hiermatch_mm.calibrate(recipe, None)  # which writes it in today's version
        assert list(hiermatch_mm.Model(recipe).predict("photos")) == before
        assert hiermatch_mm.audit(recipe, "labels.csv") and hiermatch_mm.suggest(recipe, "labels.csv")
    quick_fit(out=recipe, overwrite=True, steps=1)
    assert not any(path.is_dir() for path in Path(recipe).iterdir())


@pytest.mark.parametrize("name", ["config.py", "report.html", "metrics.json"])
def test_an_edit_is_kept_in_a_folder_that_has_no_record(name):
    shutil.unpack_archive(FIXTURES / "fits_v3.zip")
    Path("scratch/.hiermatch-outputs").unlink()
    path = Path("scratch", name)
    path.write_bytes(edited := path.read_bytes() + b"notes = 1")
    with pytest.raises(HierMatchError, match=f"{name} already exists"):
        quick_fit(out="scratch", overwrite=True)
    assert path.read_bytes() == edited


def test_a_fit_that_version_1_stopped_goes_on(version_1, capsys):
    dump = Path("stopped/run/config.py")
    dump.write_text(dump.read_text().replace("stopped/run", "vit_base_#1/run"))
    with pytest.raises(HierMatchError, match="its own --recipe"):
        hiermatch_mm.fit("labels.csv", "stopped", resume=True, **TINY)
    predictor = quick_fit(out="stopped", steps=60, resume=True)
    assert "at step 9" in capsys.readouterr().out and predictor.meta.calibration_set.reading.paths.equal(
        predictor.meta.calibration_set.labels
    )
    assert not Path("stopped/run").exists()


@MODELS.register_module()
class TunedNet(ConvNet):
    """Has arguments whose names and values look like those that fetch weights or import modules."""

    def __init__(self, weights=(1, 1, 1), version="1", pretrained=False, more=None, input_shape=None):
        super().__init__((8, 16))
        self.gains, self.settings = torch.tensor(weights).view(3, 1, 1), (weights, version, pretrained, more)

    def forward(self, images):
        return super().forward(images * self.gains)


def fit_tuned(**arguments):
    backbone = {"model.backbone": dict(_delete_=True, type="TunedNet", **arguments)}
    return hiermatch_mm.fit("labels.csv", "model", recipe="scratch", steps=30, image_size=12, options=backbone)


def test_a_custom_part_comes_back_as_it_was_trained():
    more = dict(type="gaussian", rate="0.5", weights="1/frequency")
    predictor = fit_tuned(weights=[-1.0, 2.0, -1.0], version="v1.5:b", pretrained=True, more=more)
    assert predictor.network.head.classifier.backbone.settings == ([-1.0, 2.0, -1.0], "v1.5:b", True, more)
    assert hiermatch_mm.evaluate(predictor, "truth.csv")["top1"] > 90


@pytest.mark.parametrize("more", ["/data/vocabulary", range(3), dict(type="os.mkdir")])
def test_a_part_that_could_not_come_back_is_refused_before_training(more):
    with pytest.raises(HierMatchError, match=r"cannot hold|not registered"):
        fit_tuned(more=more)
    assert not Path("model").exists()
