"""Algorithms that use features, image indices or a teacher, in real runs."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from hiermatch_mm import Predictor
from hiermatch_mm.algorithms import Algorithm, Supervised
from hiermatch_mm.artifacts.history import read_history
from hiermatch_mm.registry import MODELS
from tests.support.photos import hiermatch
from tests.support.runs import TOY, assert_same_state, fault, load, recorded, tool, toy_file

NEW = [dict(type="FlexMatch", threshold=0.4), dict(type="MeanTeacher"), dict(type="SimMatch", threshold=0.4)]
NEW += [dict(type="Contrastive")]


@pytest.mark.parametrize("algorithm", NEW, ids=lambda settings: settings["type"])
def test_it_learns_and_resumes_exactly(run, algorithm):
    options = {"model.algorithm": algorithm, "train_cfg.max_iters": 60, "train_cfg.val_interval": 30}
    options |= {"optim_wrapper.accumulative_counts": 2, "train_dataloader.sampler.unlabelled_from": 0.05}
    options |= {"default_hooks.checkpoint.interval": 60}
    assert run("whole", options)["test"]["top1"] > 70
    with pytest.raises(KeyboardInterrupt):
        run("parts", options | fault(17, "SIGINT"))
    run("parts", options | {"resume": True})
    assert_same_state("whole/iter_60.pth", "parts/iter_60.pth")
    assert any(entry["kind"] == "pseudo_labels" for entry in read_history(Path("whole/history.jsonl")))
    has_teacher = any(name.startswith("teacher.") for name in load("whole/iter_60.pth")["state_dict"])
    assert has_teacher == (algorithm["type"] == "MeanTeacher")


@pytest.mark.extra
@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's name for the loopback interface")
def test_two_ranks_agree_on_all_their_state():
    config = toy_file(
        "all.py", model=dict(algorithm=dict(_delete_=True, type="AllStateful")), custom_hooks=[dict(type="Record")]
    )
    tool("dist_train.sh", config, 2, "--work-dir", "run", "--no-validate")
    first, second = ([(step["state"], step["teacher"]) for step in recorded("run", rank)] for rank in (0, 1))
    assert first == second and all(now != then for now, then in zip(first[-1], first[0], strict=True))
    assert (load("run/iter_12.pth")["state_dict"]["algorithm.parts.0.selected"] >= 0).any()


@MODELS.register_module()
class Watching(Supervised):
    def __init__(self, hierarchy, num_features):
        Algorithm.__init__(self, hierarchy)
        self.scale = torch.nn.Parameter(torch.ones(num_features))

    def prepare(self, labels):
        self.labels = torch.tensor(labels.values)

    def forward(self, network, batch):
        assert self.labels[batch.labelled.indices].equal(batch.labelled.labels)
        features, _ = network.with_features(batch.labelled.views[0])
        return super().forward(network, batch) | {
            "size_loss": (features * self.scale).square().mean(),
            "two": torch.tensor(2.0),
        }


def test_an_algorithm_reads_features_and_indices_and_returns_scalars(run):
    run(options={"model.algorithm": dict(type="Watching")}, validate=False)
    logged = read_history(Path("run/history.jsonl"))[-1]
    assert logged["two"] == 2 and logged["loss"] == pytest.approx(logged["loss_sup"] + logged["size_loss"])
    scale = load("run/iter_12.pth")["state_dict"]["algorithm.scale"]
    assert scale.shape == (24,) and scale.max() < 1


def test_one_command_runs_several_seeds(capsys):
    hiermatch("train", TOY, "--seeds", 3, 4, "--work-dir", "runs")
    first, second = (json.loads(Path(f"runs/seed_{seed}/metrics.json").read_text())["test"]["top1"] for seed in (3, 4))
    row = next(line.split() for line in capsys.readouterr().out.splitlines() if line.split()[:2] == ["test", "top1"])
    expected = [(first + second) / 2, abs(first - second) / 2**0.5, first, second]
    assert list(map(float, row[2:])) == pytest.approx(expected, abs=0.006)
    assert load("runs/seed_4/iter_12.pth")["meta"]["seed"] == 4


def test_the_ten_minute_recipe_resumes_exactly_and_its_saved_model_ignores_a_mirror(run):
    options = {"model.algorithm": dict(type="SelfTraining", start=0.5), "model.average_mirror": True}
    options |= {"model.backbone.whiten": True, "param_scheduler.restart": 0.5, "train_cfg.max_iters": 40}
    assert run("whole", options)["test"]["top1"] > 70
    for step in (9, 27):  # before the pseudo-labels are chosen, and after
        with pytest.raises(KeyboardInterrupt):
            run("parts", options | {"resume": True} | fault(step, "SIGINT"))
    run("parts", options | {"resume": True})
    assert_same_state("whole/iter_40.pth", "parts/iter_40.pth")
    model = Predictor("whole")
    image = np.random.default_rng(0).integers(
        256, size=(*model.network.encoders[0].framing.shape[1:], 3), dtype=np.uint8
    )
    first, second = model.embedder.embed([image, image[:, ::-1].copy()])
    torch.testing.assert_close(first, second)
