"""What a resumed run must match, and what it may change."""

import shutil
from pathlib import Path

import pytest
import timm
import torch

import hiermatch_mm
from hiermatch_mm import apis
from hiermatch_mm.errors import HierMatchError
from tests.support.photos import write_animals
from tests.support.runs import fault, load, toy_config

FIRST = {"train_cfg.max_iters": 2}
AGAIN = {"train_cfg.max_iters": 3, "resume": True}


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"data_preprocessor.mean": [100]}, r"data_preprocessor.mean was \[127.5\], and is now \[100\]"),
        ({"data_preprocessor.test": [dict(type="CenterCrop", size=6)]}, "data_preprocessor.test.0.type was not set"),
        ({"model.backbone.pools": 0}, "model.backbone.pools was not set, and is now 0"),
        ({"model.head.type": "PerLevelHead"}, "model.head.type was SplitHead"),
        ({"model.lift_rare": 0.5}, "model.lift_rare"),
        ({"optim_wrapper.optimizer.type": "FilterMuon"}, "optimizer was SGD"),
        ({"param_scheduler": None}, "schedule was CosineLR, and is now not set"),
        ({"load_from": "run/iter_2.pth"}, "load_from was not set"),
    ],
)
def test_what_changes_the_meaning_of_the_weights_is_refused(run, change, difference):
    run(options=FIRST, validate=False)
    with pytest.raises(HierMatchError, match=difference):
        run(options=AGAIN | change)


def test_what_only_steers_training_may_change(run):
    run("source", FIRST, validate=False)
    run(options=FIRST | {"load_from": "source/iter_2.pth"}, validate=False)
    changes = {"model.algorithm.threshold": 0.5, "model.amp": True, "data_preprocessor.strong": []}
    changes |= {"train_dataloader.batch_size": 4, "model.backbone.channels": [8, 24], "cpu.amp": True}
    changes |= {"model.frozen": False, "model.backbone.pools": 3}  # their defaults
    assert run(options=AGAIN | changes)["iter"] == 3


def test_a_checkpoint_brings_its_statistics_to_a_config_that_gives_none(run):
    odd = {"data_preprocessor.mean": [0], "data_preprocessor.std": [5], "train_cfg.max_iters": 40}
    metrics = run(options=odd | {"train_cfg.val_interval": 40})
    assert apis.test(toy_config(), "run/best.pth") == metrics["test"]
    assert apis.test(toy_config({"data_preprocessor.mean": [255]}), "run/best.pth") != metrics["test"]
    run(options={"resume": True, "train_cfg.max_iters": 41})
    assert load("run/iter_41.pth")["meta"]["model"]["data_preprocessor"]["std"] == [5]


def test_fit_resumes_only_with_the_same_image_size_and_weights(tmp_path):
    write_animals(tmp_path, per_class=4)
    for name in ("first.pth", "other.pth"):
        torch.save(timm.create_model("test_efficientnet").state_dict(), name)

    def fit(options=None, **more):
        settings = dict(backbone="test_efficientnet", weights="first.pth", image_size=16, steps=4) | more
        return hiermatch_mm.fit("labels.csv", "model", recipe="finetune", options=options, **settings)

    with pytest.raises(KeyboardInterrupt):
        fit(fault(2, "SIGINT"))
    shutil.copy("first.pth", "moved.pth")
    with pytest.raises(HierMatchError, match="image size was 16 x 16 x 3, and is now 32 x 32 x 3"):
        fit(resume=True, image_size=32)
    with pytest.raises(HierMatchError, match=r"other\.pth holds other weights"):
        fit(resume=True, weights="other.pth")
    Path("other.pth").replace("first.pth")
    with pytest.raises(HierMatchError, match=r"first\.pth holds other weights"):
        fit(resume=True)
    fit(resume=True, weights="moved.pth")
    assert '"kind": "start", "step": 2' in Path("model/history.jsonl").read_text()
