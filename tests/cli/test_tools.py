import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hiermatch_mm.cli import browse, test, train
from hiermatch_mm.cli.command import config_options, run_tool
from hiermatch_mm.config import CONFIGS, load_config
from tests.support.photos import ANIMALS, write_animals
from tests.support.runs import TOY, load, tool

DEMO = CONFIGS / "demo" / "fashion_mnist.py"


@pytest.mark.extra
def test_the_demo_reaches_70_percent_from_20_labels_a_class():
    assert load_config(DEMO).split.budget[0] == 20 * 10
    output = tool("train.py", DEMO)
    metrics = json.loads(Path("work_dirs/fashion_mnist/metrics.json").read_text())
    assert metrics["test"]["top1"] >= 70
    for part in (
        "department/loss_sup",
        "garment/pass_rate",
        "images_per_second",
        "eta",
        f"{metrics['test']['top1']:.2f}",
    ):
        assert part in output


def test_train_then_test():
    options = ["--cfg-options", "train_cfg.max_iters=6", "--cfg-options", "default_hooks.checkpoint.interval=3"]
    assert run_tool(train, [str(TOY), "--work-dir", "my run", "--amp", *options]) == 0
    assert load("my run/iter_3.pth")["meta"]["model"]["amp"]
    assert run_tool(test, [str(TOY), "my run/best.pth", "--amp", "--out", "scores.json"]) == 0
    assert json.loads(Path("scores.json").read_text()) == json.loads(Path("my run/metrics.json").read_text())["test"]


def test_browse_draws_each_batch():
    assert run_tool(browse, [str(DEMO), "-o", "pictures", "--batches", "2", "-n", "3"]) == 0
    first, second = (Image.open(f"pictures/batch_{number}.png") for number in (0, 1))
    assert first.size == second.size and first.tobytes() != second.tobytes()


@pytest.mark.parametrize(
    ("command", "arguments", "message"),
    [
        (train, ["configs/demo/fashon.py"], "Did you mean configs/demo/fashion_mnist.py?"),
        (train, [TOY, "--cfg-options", "train_cfg.max_iters", "5"], "KEY=VALUE"),
        (train, [TOY, "--cfg-options", "split.budget=(1,2"], "brackets"),
        (train, [TOY, "--work-dir", TOY], "toy.py"),
        (test, [TOY, "absent.pth"], "There is no checkpoint absent.pth"),
        (test, [TOY, TOY], "is damaged, or is not a checkpoint"),
    ],
)
def test_errors_are_one_line(capsys, command, arguments, message):
    assert run_tool(command, list(map(str, arguments))) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("error: ") and message in line


def test_a_mistyped_flag(capsys):
    with pytest.raises(SystemExit, match="2"):
        run_tool(train, [str(TOY), "--workdir", "x"])
    assert "Did you mean --work-dir?" in capsys.readouterr().err


def test_options_keep_the_spaces_in_a_path():
    assert config_options(["a.root=my data", "b=(1, 2)", "c=None"]) == {"a.root": "my data", "b": (1, 2), "c": None}


def test_browse_draws_what_a_frozen_backbone_sees(tmp_path):
    write_animals(tmp_path)
    options = [
        "--cfg-options",
        "dataset.labels=labels.csv",
        "dataset.image_size=16",
        "model.encoders.1.name=test_resnet",
        "model.encoders.1.layers=[]",
    ]
    assert run_tool(browse, [str(CONFIGS / "recipes" / "frozen.py"), "-o", "pictures", "-n", "2", *options]) == 0
    colours = np.asarray(Image.open("pictures/batch_0.png").convert("RGB")).reshape(-1, 1, 3)
    assert (np.abs(colours - np.array(list(ANIMALS.values()))).max(axis=2) < 30).any(axis=1).mean() > 0.1
