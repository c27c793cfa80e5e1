"""No tensor is left on the wrong device, as far as a pretend GPU can show."""

import pytest
import torch

import hiermatch_mm
from tests.support.encoders import write_clip
from tests.support.page import client
from tests.support.photos import hiermatch, table, write_animals
from tests.support.pretend_gpu import DeviceFault, pretend_gpu

pytestmark = pytest.mark.filterwarnings("ignore:.*(CUDA is not available|pin_memory)")
ALGORITHMS = [
    dict(type="FixMatch", restrict=True, align=True, skip_failed=True, loss=dict(type="HierarchicalCrossEntropy")),
    dict(type="MixMatch", loss=dict(type="SoftTreeLabels")),
    dict(type="Supervised", loss=dict(type="LogitAdjusted")),
    dict(type="SelfTraining", start=0.5),
    *(dict(type=name) for name in ("FlexMatch", "FreeMatch", "SoftMatch", "SimMatch", "MeanTeacher", "Contrastive")),
]


@pytest.fixture
def card(request, monkeypatch):
    monkeypatch.setenv("HIERMATCH_DEVICE", request.param)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr(torch.cuda, "_lazy_init", lambda: None)
    with pretend_gpu(request.param) as operations:
        yield
    assert operations.on_card > 100


def test_the_pretence_notices_each_kind_of_fault():
    with pretend_gpu("mps"):
        there, here = torch.ones(3, device="mps"), torch.ones(3)
        assert (there * 2).device.type == "mps" and (there.cpu() + here).tolist() == [2, 2, 2]
        for fault in (lambda: there + here, there.numpy, there.double, lambda: here[there.long()]):
            with pytest.raises(DeviceFault):
                fault()


@pytest.mark.parametrize("card", ["cuda", "mps"], indirect=True)
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda part: part["type"])
def test_every_algorithm_trains_and_is_tested(algorithm, card, run):
    options = {"model.algorithm": algorithm, "train_cfg.max_iters": 3, "split.val_size": 6}
    assert run(options=options | {"dataset.test_per_class": 1, "gpu": dict(resident=True)})["test"]["images"] == 6


@pytest.mark.extra
@pytest.mark.parametrize("card", ["cuda", "mps"], indirect=True)
@pytest.mark.parametrize("recipe", ["frozen", "scratch", "finetune"])
def test_fit_and_the_commands_on_its_model(recipe, card, tmp_path):
    write_animals(tmp_path)
    settings = {
        "frozen": dict(backbone=write_clip()),
        "scratch": dict(steps=4, image_size=12, options={"model.backbone.channels": (8, 16)}),
        "finetune": dict(
            steps=2,
            backbone="test_vit",
            image_size=32,
            options={"model.backbone.pretrained": False, "model.peft": dict(type="LoRA")},
        ),
    }
    hiermatch_mm.fit("labels.csv", "model", recipe=recipe, **settings[recipe])
    hiermatch("predict", "model", "photos", "--out", "predictions.csv")
    assert len(table("predictions.csv")) == 60
    hiermatch("evaluate", "model", "truth.csv")
    hiermatch("suggest", "model", "labels.csv", "--out", "todo.csv")
    hiermatch("audit", "model", "labels.csv")


@pytest.mark.extra
@pytest.mark.parametrize("card", ["cuda", "mps"], indirect=True)
def test_the_pages_learner(card, tmp_path):
    write_animals(tmp_path)
    with client() as page:
        page.learn()
        assert page.page.learner.review.score.top1 > 50
