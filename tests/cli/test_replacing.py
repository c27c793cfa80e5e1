"""What each command may replace or delete."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hiermatch_mm.cli import browse
from hiermatch_mm.cli.command import run_tool
from hiermatch_mm.errors import HierMatchError
from tests.support.photos import contents, hiermatch, photo, quick_fit, table, write_animals
from tests.support.runs import FIXTURES, ROOT, TOY, fault, load, toy_file

MODEL = FIXTURES / "model_v1"
COMMANDS = {
    "predict": (["predict", MODEL, "photos"], "out.csv"),
    "suggest": (["suggest", MODEL, "labels.csv", "-n", 3], "out.csv"),
    "audit": (["audit", MODEL, "labels.csv"], "out.csv"),
    "report": (["report", MODEL], "index.html"),
    "onnx": (["export", MODEL], "out.onnx"),
    "test": (["test", TOY, FIXTURES / "checkpoint_v1.pth"], "scores.json"),
}


@pytest.fixture(autouse=True)
def _photos(tmp_path):
    write_animals(tmp_path, per_class=8)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_only_its_own_unedited_output(command, capsys):
    arguments, out = COMMANDS[command][0], Path(COMMANDS[command][1])
    out.write_text("a month of work")
    hiermatch(*arguments, "--out", out, code=1)
    assert out.read_text() == "a month of work" and "--overwrite" in capsys.readouterr().err
    hiermatch(*arguments, "--out", out, "--overwrite")
    hiermatch(*arguments, "--out", out)
    out.write_bytes(edited := out.read_bytes() + b" ")
    hiermatch(*arguments, "--out", out, code=1)
    assert out.read_bytes() == edited and "has been changed since" in capsys.readouterr().err


def test_one_command_leaves_anothers_output_and_its_own_inputs(capsys):
    shutil.copy(FIXTURES / "checkpoint_v1.pth", "weights.pth")
    hiermatch("suggest", MODEL, "labels.csv", "-n", 3, "--out", "todo.csv")
    before = contents(".")
    hiermatch("audit", MODEL, "labels.csv", "--out", "todo.csv", code=1)
    hiermatch("predict", MODEL, "photos", "--out", "labels.csv", code=1)
    for command in ("audit", "suggest"):
        hiermatch(command, MODEL, "labels.csv", "todo.csv", "--out", "todo.csv", "--overwrite", code=1)
    hiermatch("test", TOY, "weights.pth", "--out", "weights.pth", "--overwrite", code=1)
    assert contents(".") == before and capsys.readouterr().err.count("is an input") == 3


def test_browse_leaves_a_picture_of_the_users():
    mine = photo("pictures/batch_0.png").read_bytes()
    assert run_tool(browse, [str(TOY), "-o", "pictures"]) == 1
    assert Path("pictures/batch_0.png").read_bytes() == mine


@pytest.mark.parametrize("paths", [["fotos"], ["photos", "fotos"], ["gone.jpg"], ["empty"], ["broken.jpg"]])
def test_good_predictions_survive_a_run_with_nothing_to_read(paths, capsys):
    Path("empty").mkdir()
    Path("broken.jpg").write_text("?")
    hiermatch("predict", MODEL, "photos", "--out", "found.csv")
    hiermatch("predict", MODEL, *paths, "--out", "found.csv", code=1)
    assert len(table("found.csv")) == 40 and paths[-1] in capsys.readouterr().err


@pytest.mark.extra
def test_sigterm_during_predict_leaves_no_partial_file():
    hiermatch("predict", MODEL, "photos", "--out", "out/found.csv")
    before = contents("out")
    command = [sys.executable, "-m", "hiermatch_mm", "predict", MODEL, *["photos"] * 20_000, "--out", "out/found.csv"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)}
    ) as job:
        while not Path("out/.found.csv.partial").exists():
            assert job.poll() is None
            time.sleep(0.01)
        job.send_signal(signal.SIGTERM)
        assert "Stopped by SIGTERM" in job.communicate()[1] and job.returncode == 143
    assert contents("out") == before


@pytest.mark.parametrize("name", ["config.py", "report.html", "metrics.json", "history.jsonl", "model.pth"])
def test_fit_never_replaces_a_file_of_the_users(name):
    Path("model").mkdir()
    Path("model", name).write_text("mine")
    with pytest.raises(HierMatchError, match=f"{name} already exists"):
        quick_fit(overwrite=True)
    assert contents("model") == {Path("model", name): b"mine"}


def test_fit_keeps_edits_and_other_files_beside_its_own():
    mine = {Path("model", name): b"mine" for name in ("notes.txt", "run/best.pth", "run/config.py")}
    quick_fit()
    Path("model/run").mkdir()
    for path, content in mine.items():
        path.write_bytes(content)
    hiermatch("report", "model", "--out", "model/report.html")
    assert quick_fit(overwrite=True, steps=2).meta.step == 2 and mine.items() <= contents("model").items()

    with pytest.raises(HierMatchError, match=r"config\.py is an input"):
        quick_fit(overwrite=True, recipe="model/config.py")
    Path("model/config.py").write_text(Path("model/config.py").read_text().replace("0.7", "0.9"))
    with pytest.raises(HierMatchError, match=r"config\.py has been changed"):
        quick_fit(overwrite=True)


def test_a_stopped_fit_goes_only_once_its_replacement_is_saved():
    with pytest.raises(KeyboardInterrupt):
        quick_fit(options=fault(5, "SIGINT"))
    mine = {Path("model/run/notes.txt"): b"mine", Path("model/run/mine.pth"): b"mine"}
    for path, content in mine.items():
        path.write_bytes(content)
    stopped = contents("model")

    Path("bad.csv").write_text(Path("labels.csv").read_text() + "photos/gone.png,Felidae,,\n")
    with pytest.raises(HierMatchError, match="the file is missing"):
        quick_fit("bad.csv", overwrite=True)
    with pytest.raises(RuntimeError, match="went away"):
        quick_fit(overwrite=True, options=fault(2, "crash"))
    assert contents("model") == stopped

    with pytest.raises(KeyboardInterrupt):
        quick_fit(overwrite=True, image_size=8, options=fault(3, "SIGINT"))
    assert stopped.items() <= contents("model").items()
    with pytest.warns(UserWarning, match="run was kept"):
        assert quick_fit(resume=True, image_size=8).meta.step == 12
    left = {path: content for path, content in contents("model/run").items() if not path.name.startswith(".")}
    assert left == mine and not Path("model/run_2").exists()


@pytest.mark.parametrize("name", ["toy.py", "split.json", "mistakes.json", "history.jsonl", "last_checkpoint"])
def test_training_never_replaces_a_file_of_the_users(run, name):
    Path("run").mkdir()
    Path("run", name).write_text("mine")
    with pytest.raises(HierMatchError, match=f"{name} already exists"):
        run()
    assert Path("run", name).read_text() == "mine"


def test_training_deletes_only_its_own_checkpoints_and_unfinished_writes(run):
    run(options={"train_cfg.max_iters": 8})
    for name in ("iter_4.pth", ".photos.zip.partial", "best.pth"):
        Path("run", name).write_text("mine")
    run(options={"resume": True, "default_hooks.checkpoint.max_keep_ckpts": 1})
    kept = {path.name for path, content in contents("run").items() if content == b"mine"}
    assert kept == {"iter_4.pth", ".photos.zip.partial", "best_set_aside_1.pth"}
    assert not Path("run/iter_8.pth").exists() and load("run/best.pth")["meta"]["iter"] >= 8


def test_a_hangup_in_mid_step_saves_no_half_done_step():
    toy_file("hangup.py", **fault(6, "SIGHUP"))
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        hiermatch("train", "hangup.py", "--work-dir", "run", code=129)
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert {path.name for path in Path("run").glob("iter_*")} == {"iter_4.pth"}


def test_a_run_copied_without_its_hidden_files_goes_on(run):
    run(options={"train_cfg.max_iters": 4})
    shutil.copytree("run", "copy", ignore=shutil.ignore_patterns(".*"))
    assert run("copy", {"resume": True, "default_hooks.checkpoint.max_keep_ckpts": 1})["iter"] == 12
    assert {path.name for path in Path("copy").glob("*.pth")} == {"best.pth", "iter_12.pth"}
