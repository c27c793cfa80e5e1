import json
import shlex
from collections import Counter
from pathlib import Path

import pytest

from hiermatch_mm.cli.command import config_options
from hiermatch_mm.config import load_config
from paper_tables import ROWS
from tests.support.cifar import write_cifar
from tests.support.photos import table
from tests.support.runs import tool


@pytest.mark.extra
def test_every_row_has_a_valid_command_for_three_folds():
    assert Counter(row.table for row in ROWS) == {1: 7, 2: 9, 3: 3, 4: 4, 5: 5, 6: 8, 7: 8}
    commands = [shlex.split(line) for line in tool("reproduce.py", "all", "--print-commands").splitlines()]
    configs = [load_config(words[2], config_options(words[7:])) for words in commands if "randomness.seed=2" in words]
    assert len(commands) == 3 * len(configs)
    found = [(cfg.dataset.type.lower(), cfg.model.algorithm.type.lower(), tuple(cfg.split.budget)) for cfg in configs]
    assert sorted(found) == sorted({(row.dataset, row.method, row.budget) for row in ROWS})


@pytest.mark.extra
def test_runs_are_resumed_skipped_and_summarised(tmp_path):
    write_cifar(tmp_path / "data" / "cifar100", per_class=5)
    arguments = ["3", "--scale", "cpu", "--rows", "(300, 100, -)", "--plot", "plot.png"]
    options = ["--cfg-options", "train_cfg.max_iters=2", "split.val_size=100", "model.backbone.channels=(4,8)"]
    tool("reproduce.py", *arguments, "--folds", 1, *options)
    (first,) = Path("work_dirs/reproduce").glob("cpu_*/*fold0/metrics.json")
    first.unlink()
    assert "Resumed from" in tool("reproduce.py", *arguments, "--folds", 1, *options)

    second = Path(str(first).replace("fold0", "fold1"))
    second.parent.mkdir()
    for path, top1 in ((first, 10), (second, 14)):
        path.write_text(json.dumps({"test": {"top1": top1, "top5": 50}}))
    output = tool("reproduce.py", *arguments, "--folds", 2, *options)
    assert "Training on" not in output and "not the paper's setting" in output
    assert "| (300, 100, -) | 28.38 ± 0.65 | 45.32 ± 1.39 | 12.00 ± 2.83 | 50.00 ± 0.00 | 2 |" in output
    assert [row["Folds"] for row in table(first.parents[1] / "table3.csv")] == ["", "", "2"]
    assert Path("plot.png").exists()
    assert "12.00" not in tool("reproduce.py", *arguments, "--no-run")
