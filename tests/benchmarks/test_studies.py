"""The studies of the pretrained path run on any labelled set."""

import json
from pathlib import Path

import pytest

import advice_study
import answers_study
import grid
from tests.support.encoders import write_clip
from tests.support.photos import LEVELS, write_animals, write_table


@pytest.fixture
def arguments(tmp_path):
    for name in ("one", "two"):
        truth = write_animals(tmp_path / name, per_class=24)
        splits = ("train",) * 4 + ("val", "test")
        rows = ([image, *path, splits[at % 6]] for at, (image, path) in enumerate(truth.items()))
        write_table(f"{name}/all.csv", [["image", *LEVELS, "split"], *rows])
    model = dict(encoders=[dict(name="test_resnet", pretrained=False, image_size=32), dict(name=write_clip())])
    Path("mine.py").write_text(f'_base_ = "{{{{$HIERMATCH_CONFIGS:}}}}/recipes/frozen.py"\nmodel = {model}')
    return ["one/all.csv", "two/all.csv", "--recipe", "mine.py", "--seeds", "1"]


@pytest.mark.extra
def test_the_grid(arguments):
    grid.run(grid.parser().parse_args([*arguments, "--jobs", "1", "--json", "grid.json"]))
    cells = json.loads(Path("grid.json").read_text())["one"]
    assert list(cells) == list(grid.SITUATIONS)
    assert cells["all"][0]["top-1"] == cells["all"][0]["logistic"] == 100 and cells["padded"][0]["top-1"] >= 90


@pytest.mark.parametrize(("study", "expected"), [(answers_study, "right 100.0"), (advice_study, "suggested 100.0")])
def test_the_others(arguments, capsys, study, expected):
    study.run(study.parser().parse_args(arguments[1:]))
    assert expected in capsys.readouterr().out.splitlines()[0]
