"""Runs that start from pretrained or loaded weights, and mmengine's own average of them."""

from pathlib import Path

import pytest
import timm
import torch

import hiermatch_mm
from hiermatch_mm import apis
from hiermatch_mm.artifacts.history import read_history
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.engine import HierMatchRunner
from hiermatch_mm.engine.signals import Stopped
from hiermatch_mm.errors import HierMatchError
from tests.support.cifar import write_cifar
from tests.support.photos import write_animals
from tests.support.runs import assert_same_state, fault, load, toy_config

CIFAR_MEAN = [129.3, 124.1, 112.4]


def filter_lengths(weights):
    return torch.stack([value.norm() for value in weights.values() if value.ndim == 4])


@pytest.mark.parametrize("pretrained", [True, False])
def test_a_pretrained_backbone_in_a_cifar_config_keeps_its_statistics_and_filters(tmp_path, pretrained):
    write_cifar(tmp_path / "data" / "cifar100")
    source = timm.create_model("test_efficientnet", num_classes=0)
    torch.save(source.state_dict(), "weights.pth")
    backbone = dict(type="TimmBackbone", name="test_efficientnet", pretrained=pretrained)
    options = {"model.backbone": backbone | {"_delete_": True, "weights": "weights.pth" if pretrained else None}}
    options |= {"split": dict(budget=(100, 100), val_size=0), "train_cfg.max_iters": 3, "work_dir": "run"}
    options |= {"optim_wrapper.optimizer.lr": 1e-4}
    apis.train(load_config(CONFIGS / "hiermatch/fixmatch_convnet_cifar100-cpu.py", options), validate=False)
    saved = load("run/iter_3.pth")
    own = [255 * value for value in source.pretrained_cfg["mean"]]
    assert saved["meta"]["model"]["data_preprocessor"]["mean"] == pytest.approx(own if pretrained else CIFAR_MEAN)
    ratios = filter_lengths(saved["training"]["raw_weights"]) / filter_lengths(source.state_dict())
    assert ((ratios - 1).abs().max() < 0.01) == pretrained


def test_a_weights_file_is_used_or_refused(run):
    backbone = dict(type="TimmBackbone", name="test_efficientnet", weights="weights.pth", pretrained=False)
    with pytest.raises(HierMatchError, match="would leave unused"):
        run(options={"model.backbone": backbone})


def test_muon_leaves_filters_that_sgd_trained_at_their_length_through_a_resume_and_a_reload(run):
    run("source", validate=False)
    options = {"load_from": "source/iter_12.pth", "optim_wrapper.optimizer": dict(type="FilterMuon", lr=1e-4)}
    for steps in (2, 4):
        run(options=options | {"train_cfg.max_iters": steps, "resume": True}, validate=False)
    run("next", options | {"train_cfg.max_iters": 4, "load_from": "run/iter_4.pth"}, validate=False)
    before, after = (filter_lengths(load(path)["state_dict"]) for path in ("source/iter_12.pth", "next/iter_4.pth"))
    torch.testing.assert_close(after, before, rtol=0.01, atol=0)


def test_load_from_takes_the_class_shares_of_the_new_labels(run):
    options = {"model.lift_rare": 0.5, "split": dict(budget=None, val_size=0), "train_cfg.max_iters": 1}
    run("old", options | {"dataset.per_class": [40, 40, 40, 2, 2, 2]}, validate=False)
    run("new", options | {"dataset.per_class": [2, 2, 2, 40, 40, 40], "load_from": "old/iter_1.pth"}, validate=False)
    shares = load("new/iter_1.pth")["state_dict"]["classifier.log_shares"].exp()
    assert shares.tolist() == pytest.approx([6.5 / 127 / 3] * 3 + [120.5 / 127 / 3] * 3)


@pytest.mark.parametrize("slot", ["custom_hooks", "default_hooks.ema"])
def test_with_mmengines_ema_the_scores_are_the_saved_weights_and_resuming_is_exact(run, slot):
    def options(*hooks):
        ema = dict(type="EMAHook", momentum=0.01)  # slow, so that the average scores unlike the trained weights
        named = {"custom_hooks": [ema, *hooks]} if slot == "custom_hooks" else {slot: ema | {"_delete_": True}}
        return {"custom_hooks": list(hooks), "resume": True, "default_hooks.checkpoint.interval": -1} | named

    run("calm", options())
    for stop in (fault(4, "SIGINT", during="val"), fault(7, "SIGTERM")):
        with pytest.raises(Stopped):
            run("rough", options(*stop["custom_hooks"]))
    metrics = run("rough", options())
    assert_same_state("calm/iter_12.pth", "rough/iter_12.pth")
    assert metrics["test"] == apis.test(toy_config(), "rough/best.pth")
    assert metrics["val"] == HierMatchRunner(toy_config({"work_dir": "x", "load_from": "rough/best.pth"})).val()


def test_fine_tuning_starts_from_the_frozen_head(tmp_path):
    write_animals(tmp_path)
    torch.save(timm.create_model("test_efficientnet").state_dict(), "start.pth")
    settings = dict(recipe="finetune", backbone="test_efficientnet", weights="start.pth", image_size=32, steps=1)
    first = []
    for name, options in (("frozen", {}), ("random", {"default_hooks.frozen_start": None})):
        hiermatch_mm.fit("truth.csv", name, options=options, **settings)
        first.append(next(entry for entry in read_history(Path(name, "history.jsonl")) if entry["kind"] == "val"))
    assert first[0]["step"] == 0 and first[0]["top1"] == 100 > first[1]["top1"]
