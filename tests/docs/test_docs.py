"""The docs' commands and examples, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import modelindex
import pytest
import yaml

from hiermatch_mm.apis import train
from hiermatch_mm.config import load_config
from tests.support.photos import table, write_animals
from tests.support.runs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted(ROOT.glob("configs/*/README.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_exist(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for path in re.findall(r"(?<![\w/])(?:configs|tools|hiermatch_mm|tests)/[\w./-]+\.(?:py|sh)\b", text):
        assert (ROOT / path).exists(), path


def test_the_examples_of_extending(tmp_path, monkeypatch):
    write_animals(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    files = [Path(block.split("\n")[0].removeprefix("# ")) for block in blocks("extending.md", "python")]
    for path, block in zip(files, blocks("extending.md", "python"), strict=True):
        path.write_text(block)
    configs = [path for path in files if "_base_" in path.read_text()]
    scores = {path.stem: train(load_config(path, {"train_cfg.max_iters": 2}))["val"] for path in configs}
    assert len(scores) == 4 and all(found["images"] > 0 for found in scores.values())
    assert 0 < scores["my_loss_and_metric"]["calibration/brier"] < 2


def test_the_api_reference_is_that_of_the_docstrings():
    code = "import make_reference as tool; assert tool.page() == tool.PAGE.read_text(encoding='utf-8')"
    assert not subprocess.run([sys.executable, "-c", code], cwd=ROOT / "tools").returncode, "run make_reference.py"


@pytest.mark.parametrize("index", yaml.safe_load((ROOT / "model-index.yml").read_text())["Import"])
def test_a_metafile_agrees_with_its_readme(index):
    models, rows = modelindex.load(str(ROOT / index)).models, (ROOT / index).with_name("README.md").read_text()
    assert len(models)
    for model in models:
        assert (ROOT / model.config).exists()
        cells = [row.split(" | ") for row in rows.splitlines() if f"({Path(model.config).name})" in row]
        assert any(str(model.results[0].metrics["Top 1 Accuracy"]) in " ".join(row[1:]) for row in cells), model.name


@pytest.mark.extra
def test_your_own_data_from_a_wheel_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    for folder in ("hiermatch_mm", "configs"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "site", source], check=True)
    shutil.rmtree(source)

    truth = write_animals(tmp_path)
    shutil.copytree("photos", "new_photos")
    variables = {"PYTHONPATH": str(tmp_path / "site"), "PATH": f"{tmp_path}/site/bin:{os.environ['PATH']}"}

    def run(*command):
        return subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert run(sys.executable, "-c", "from hiermatch_mm.config import CONFIGS; print(CONFIGS)").startswith(
        str(tmp_path)
    )
    run("bash", "-ec", "".join(blocks("your-data.md", "sh")))
    run(sys.executable, "-c", "".join(blocks("your-data.md", "python")))
    found = {row["image"].removeprefix("new_"): row["species"] for row in table("predictions.csv")}
    assert found == {image: path[-1] for image, path in truth.items()}
