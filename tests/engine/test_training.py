"""Whole runs, in this process."""

import json
import math
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hiermatch_mm import apis
from hiermatch_mm.config import load_config
from hiermatch_mm.errors import HierMatchError
from tests.support.runs import RECORD, assert_same_state, load, recorded, toy_config

ALGORITHMS = [dict(type="FixMatch", threshold=0.3), dict(type="MixMatch", lambda_u=10), dict(type="Supervised")]
LONGER = {"train_cfg.max_iters": 80, "train_cfg.val_interval": 40, "default_hooks.checkpoint.interval": -1}


@pytest.mark.parametrize("per_level", [False, True])
@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda part: part["type"])
def test_every_algorithm_learns(run, algorithm, per_level):
    options = {"model.algorithm": algorithm, "train_dataloader.sampler.per_level": per_level}
    assert run(options=LONGER | options)["test"]["top1"] > 85


def test_a_run_leaves_its_results_and_tests_its_best_checkpoint(run):
    run(options={"optim_wrapper.optimizer.lr": 0.3})
    metrics = json.loads(Path("run/metrics.json").read_text())
    names = {path.name for path in Path("run").iterdir()}
    assert names >= {"iter_4.pth", "iter_8.pth", "iter_12.pth", "best.pth", "split.json", "toy.py"}
    logged = map(json.loads, next(Path("run").glob("*/vis_data/scalars.json")).read_text().splitlines())
    validations = {line["step"]: line["top1"] for line in logged if "top1" in line}
    assert list(validations) == [4, 8, 12]
    assert metrics["checkpoint_iter"] == max(reversed(validations), key=validations.get)
    assert metrics["val"]["top1"] == max(validations.values())
    assert metrics["test"] == apis.test(toy_config(), f"run/iter_{metrics['checkpoint_iter']}.pth")
    assert metrics["train_seconds"] > 0


def test_the_same_seed_gives_the_same_run_and_the_saved_config_repeats_it(run):
    run("first")
    apis.train(load_config("first/toy.py", {"work_dir": "second"}))
    assert_same_state("first/iter_12.pth", "second/iter_12.pth")
    run("other", {"randomness.seed": 1})
    assert Path("first/split.json").read_text() != Path("other/split.json").read_text()


@pytest.mark.parametrize("algorithm", ALGORITHMS[:2], ids=lambda part: part["type"])
def test_scrambling_hidden_labels_changes_no_weight(run, algorithm):
    run("true", {"model.algorithm": algorithm})
    split = json.loads(Path("true/split.json").read_text())
    hidden = sorted(set(range(120)) - {*split["val"], *split["labelled"][0], *split["labelled"][1]})
    options = {"model.algorithm": algorithm, "split.file": "true/split.json"}
    run("scrambled", options | {"dataset.scramble": hidden})
    assert_same_state("true/iter_12.pth", "scrambled/iter_12.pth")

    run("control", options | {"dataset.scramble": split["labelled"][0][:1]})
    with pytest.raises(AssertionError):
        assert_same_state("true/iter_12.pth", "control/iter_12.pth")


@pytest.mark.parametrize("algorithm", ALGORITHMS[:2], ids=lambda part: part["type"])
@pytest.mark.parametrize(
    ("branches", "budget"),
    [
        pytest.param((2, 3), None, id="no unlabelled images"),
        pytest.param((2, 3), (12, 0), id="no coarse-only images"),
        pytest.param((2, 3), (12,), id="one level"),
        pytest.param((2, 1, 1, 2, 1, 2), (16, 8, 0, 8, 8, 8), id="six levels"),
        pytest.param((2, 3), (6, 1), id="one label per class, less than a batch"),
        pytest.param((1, 3), (6, 6), id="levels of one and three classes"),
    ],
)
def test_unusual_data_trains(run, branches, budget, algorithm):
    options = {"dataset.branches": branches, "split.budget": budget, "model.algorithm": algorithm}
    options["model.backbone.channels"] = (8, 96)  # the head cuts the features into a part per level
    assert run(options=options | LONGER | {"train_cfg.max_iters": 50})["test"]["top1"] > 60


def test_rare_classes_are_predicted_and_scored(run):
    options = {"dataset.per_class": [300, 300, 300, 30, 3, 3], "dataset.noise": 10, "split.budget": None}
    options["train_dataloader.sampler.balance"] = 0.5
    scores = run(options=options | LONGER | {"train_cfg.max_iters": 500, "split.val_size": 0})["test"]
    assert scores["mean_class"] > 90


def test_with_2000_classes_the_log_shows_that_nothing_passes(run, capsys):
    options = {"dataset.branches": (40, 50), "dataset.per_class": 2, "dataset.test_per_class": 0}
    options |= {"split": dict(budget=(2000, 0), val_size=0), "model.algorithm.threshold": 0.95}
    run(options=options)
    assert "level1/pass_rate: 0.000" in capsys.readouterr().out


def test_without_validation_images_the_last_step_is_tested(run):
    metrics = run(options={"split.val_size": 0})
    assert metrics["checkpoint"] == "iter_12.pth" and "val" not in metrics and "test" in metrics
    assert not Path("run/best.pth").exists()


def test_no_validate_still_saves_the_last_step(run):
    metrics = run(options={"train_cfg.max_iters": 5}, validate=False)
    assert "val" not in metrics and "test" not in metrics
    assert load("run/iter_5.pth")["meta"]["iter"] == 5


@pytest.mark.parametrize("steps", [1, 7, 20])
def test_schedule_and_ramp_follow_max_iters(run, steps):
    options = {"train_cfg.max_iters": steps, "param_scheduler": dict(shape="fixmatch", warmup=0)}
    run(options=options | RECORD, validate=False)
    shares = [step / steps for step in range(steps)]
    assert [step["progress"] for step in recorded("run")] == shares
    expected = [0.1 * math.cos(7 * math.pi * share / 16) for share in shares]
    assert [step["lr"] for step in recorded("run")] == pytest.approx(expected)


def test_batch_size_scales_every_part_and_the_rate_on_request(run):
    options = {"train_dataloader.batch_size": 4, "train_dataloader.sampler.unlabelled_ratio": 3}
    run(options=options | RECORD | {"auto_scale_lr.enable": True, "param_scheduler.warmup": 0}, validate=False)
    first = recorded("run")[0]
    assert (len(first["indices"]), first["lr"]) == (4 + 4 + 12, pytest.approx(0.1 * 4 / 32))


def test_the_average_is_the_stated_one_and_forgets_the_initial_weights(run):
    run(options={"default_hooks.checkpoint.interval": 1}, validate=False)
    average = None
    for step in range(12):
        saved = load(f"run/iter_{step + 1}.pth")
        raw, decay = saved["training"]["raw_weights"], step / (step + 9)
        average = {name: decay * (average or raw)[name] + (1 - decay) * value for name, value in raw.items()}
        torch.testing.assert_close({name: saved["state_dict"][name] for name in raw}, average)
    variances = [value for name, value in average.items() if name.endswith("running_var")]
    assert variances and all((value - 1).abs().mean() > 0.05 for value in variances)


def test_validation_does_not_disturb_training(run):
    run("with")
    run("without", validate=False)
    assert_same_state("with/iter_12.pth", "without/iter_12.pth")


def test_weight_decay_spares_biases_and_norms_in_two_groups(run):
    run(validate=False)
    groups = load("run/iter_12.pth")["training"]["optimizer"]["param_groups"]
    # Two convolutions and two classifiers; their two biases and two BatchNorms.
    assert {group["weight_decay"]: len(group["params"]) for group in groups} == {1e-3: 4, 0: 6}


@pytest.mark.parametrize("amp", [False, True])
def test_a_narrow_mmpretrain_backbone_learns(run, amp):
    backbone = dict(type="mmpretrain.ResNet_CIFAR", depth=18, base_channels=4, stem_channels=4)
    assert run(options=LONGER | {"model.backbone": backbone, "model.amp": amp})["test"]["top1"] > 50


def test_tensorboard_is_one_line(run):
    metrics = run(options={"visualizer.vis_backends": [dict(type="TensorboardVisBackend")]})
    events = EventAccumulator(str(next(Path("run").glob("*/vis_data")))).Reload()
    assert [event.step for event in events.Scalars("level0/pass_rate")] == [1, 4, 8, 12]
    assert max(event.value for event in events.Scalars("top1")) == pytest.approx(metrics["val"]["top1"])


def test_a_checkpoint_of_another_model_or_hierarchy_is_refused(run):
    run(validate=False)
    with pytest.raises(HierMatchError, match=r"another model: classifier.backbone.0.weight is \[8, 3, 3, 3\]"):
        apis.test(toy_config({"model.backbone.channels": (4, 24)}), "run/iter_4.pth")
    with pytest.raises(HierMatchError, match="another hierarchy"):
        apis.test(toy_config({"dataset.branches": (3, 2)}), "run/iter_4.pth")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("amp", [{}, {"model.amp": True}, {"optim_wrapper.type": "AmpOptimWrapper"}])
def test_on_a_gpu(run, amp):
    assert run(options=LONGER | amp | {"device": "cuda"})["test"]["top1"] > 85
    assert torch.cuda.max_memory_allocated() > 0
