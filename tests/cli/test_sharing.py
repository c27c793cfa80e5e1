"""Embedding and prediction in two real processes, and jobs that are stopped."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from hiermatch_mm import fit
from hiermatch_mm.encoders import embedder
from tests.support.photos import TINY, hiermatch, photo, table, write_animals
from tests.support.runs import ROOT, finish, free_port, load, tool

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's name for the loopback interface")

WATCHED = '''
import os, signal
import torch
from hiermatch_mm.registry import MODELS

@MODELS.register_module(force=True)
class Watched(torch.nn.Module):
    """Notes how many photos each rank embeds, and may die at its Nth batch."""

    def __init__(self):
        super().__init__()
        self.batches = 0

    def forward(self, images):
        if len(images) > 2:
            self.batches += 1
            if os.environ.get("DIE") == f"{os.environ.get('RANK')}:{self.batches}":
                os.kill(os.getpid(), signal.SIGKILL)
            with open(f"{os.environ['SEEN']}{os.environ.get('RANK', '')}", "a") as file:
                file.write("x" * len(images))
        return (torch.nn.functional.adaptive_avg_pool2d(images, 3).flatten(1),)
'''
RECIPE = f"""_base_ = {str(ROOT / "configs/recipes/frozen.py")!r}
custom_imports = dict(imports=["watched"])
model = dict(encoders=[dict(backbone=dict(type="Watched"), image_size=65)], amp=False)
dataset = dict(labels="labels.csv")
"""


def node(*arguments, processes=2, launch=(), cwd=None, **variables):
    """`hiermatch` under torchrun, or alone, with a cache of its own unless one is named."""
    launcher = [
        "-m",
        "hiermatch_mm.cli.launch",
        f"--nproc-per-node={processes}",
        *(launch or [f"--master-port={free_port()}"]),
    ]
    environment = {
        "PYTHONPATH": f"{ROOT}{os.pathsep}{Path.cwd()}",
        "GLOO_SOCKET_IFNAME": "lo",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return subprocess.Popen(
        [sys.executable, *(launcher if processes else []), "-m", "hiermatch_mm", *arguments],
        env=os.environ | environment | {"SEEN": str(Path("seen").absolute())} | variables,
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def seen():
    counts = {path.name: path.stat().st_size for path in Path().glob("seen*")}
    for name in counts:
        Path(name).unlink()
    return counts


@pytest.fixture
def alone(monkeypatch):
    """100 photos, with a model and predictions by one process."""
    write_animals(Path(), per_class=20)
    Path("watched.py").write_text(WATCHED)
    Path("recipe.py").write_text(RECIPE)
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "watched", raising=False)
    with monkeypatch.context() as patch:
        patch.setenv("SEEN", "unseen")
        patch.setenv("HIERMATCH_CACHE", "lone_cache")
        hiermatch("fit", "labels.csv", "--recipe", "recipe.py", "--out", "one")
        patch.setenv("HIERMATCH_CACHE", "empty_cache")
        Path("photos/2_broken.png").write_text("no image")
        hiermatch("predict", "one", "photos", "--out", "one.csv", code=1)


@pytest.mark.extra
@on_linux
def test_a_fit_in_two_processes_survives_a_death_and_equals_a_lone_one(alone):
    command = ("fit", "labels.csv", "--recipe", "recipe.py", "--out", "two")
    finish(node(*command, DIE="1:3"), code=None)
    assert seen()["seen1"] == 32 and not Path("two/model.pth").exists()
    finish(node(*command))
    assert seen() == {"seen0": 20, "seen1": 16}  # the first turn, of 64 photos, was kept
    for part in ("state_dict", "novelty_detector", "calibration_set"):
        torch.testing.assert_close(load("two/model.pth")[part], load("one/model.pth")[part], rtol=0, atol=0)


@pytest.mark.extra
@on_linux
def test_two_nodes_predict_what_one_process_does_and_go_on_after_a_death(alone):
    def nodes(**variables):
        Path("elsewhere").mkdir(exist_ok=True)
        command = ("predict", "one", "photos", "--out", "two.csv", "--import", "watched")
        launch = ["--nnodes=2", f"--master-port={free_port()}"]
        started = [
            node(*command, processes=1, launch=[*launch, f"--node-rank={rank}"], cwd=folder, **variables)
            for rank, folder in enumerate((".", "elsewhere"))
        ]
        output = finish(started[0], code=1)
        started[1].communicate(timeout=400)
        return output

    assert "Lost contact" in nodes(DIE="1:3") and not Path("two.csv").exists()
    seen()
    output = nodes()
    assert "63 images were already predicted" in output and output.count("2_broken.png") == 1
    assert seen() == {"seen0": 21, "seen1": 16}
    for ours, theirs in zip(table("two.csv"), table("one.csv"), strict=True):
        assert ours == theirs


@pytest.mark.extra
@on_linux
def test_a_frozen_config_is_shared_by_dist_train(alone):
    variables = {"SEEN": "seen", "PYTHONPATH": Path.cwd()}
    output = tool("dist_train.sh", "recipe.py", 2, "--work-dir", "run", **variables)
    assert output.count("Trained for") == 1 and seen() == {"seen0": 52, "seen1": 48}
    torch.testing.assert_close(load("run/best.pth")["state_dict"], load("one/model.pth")["state_dict"], rtol=0, atol=0)


@pytest.mark.extra
@on_linux
def test_a_fault_in_the_input_is_said_once():
    write_animals(Path())
    output = finish(node("fit", "labels.csv", "--recipe", "scratch", "--out", "model"), code=1)
    assert output.count("error:") == 1 and "only the frozen recipe" in output and "Traceback" not in output


def test_photos_that_another_node_lacks_are_embedded_by_the_first(monkeypatch):
    write_animals(Path())
    predictor = fit("labels.csv", "model", **TINY)
    shutil.rmtree(".cache")
    expected = list(predictor.predict("photos"))
    monkeypatch.setattr(embedder.ranks, "size", lambda: 2)
    monkeypatch.setattr(embedder.ranks, "share_out", lambda worker, batches, each: worker(batches))
    monkeypatch.setattr(embedder, "_from_anywhere", lambda picture: f"unmounted/{picture}")
    with pytest.warns(UserWarning, match="Give every node the same paths"):
        assert list(predictor.predict("photos")) == expected


@pytest.mark.parametrize("change", [None, "photo", "model", "accuracy"])
def test_a_stopped_prediction_keeps_only_what_still_holds(monkeypatch, change):
    write_animals(Path(), per_class=30)
    fit("labels.csv", "model", **TINY)
    compute, sizes = embedder.Embedder.compute, []

    def stop_at_the_second(self, batch, pixels):
        sizes.append(len(batch.pictures))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        return compute(self, batch, pixels)

    monkeypatch.setattr(embedder.Embedder, "compute", stop_at_the_second)
    command = ["predict", "model", "photos", "--out", "found.csv", "--sort", "sorted"]
    hiermatch(*command, code=130)
    if change == "photo":
        photo("photos/0_0.png", (40, 40, 220))
    elif change == "model":
        os.utime("model/model.pth", (1, 1))
    more = ["--accuracy", "0.8"] if change == "accuracy" else []
    hiermatch(*command, *more)
    assert sum(sizes[2:]) == {None: 22, "photo": 23}.get(change, 150)
    assert not list(Path(".cache").glob("predictions*")) and len(list(Path("sorted").rglob("*.png"))) == 150
    hiermatch("predict", "model", "photos", "--out", "whole.csv", *more)
    columns = ("image", "species", "answer")
    assert [[row[name] for name in columns] for row in table("found.csv")] == [
        [row[name] for name in columns] for row in table("whole.csv")
    ]
