import json
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

from hiermatch_mm.apis import train
from hiermatch_mm.apis.run import idle_runner
from hiermatch_mm.config import load_config
from hiermatch_mm.engine.schedule import planned_rates
from tests.support.runs import RECORD, ROOT, TOY, assert_same_state, recorded, toy_config


@pytest.fixture
def tool(monkeypatch, capsys):
    def tool(name, *arguments):
        capsys.readouterr()
        path = ROOT / f"tools/analysis_tools/{name}.py"
        monkeypatch.setattr(sys, "argv", [str(path), *map(str, arguments)])
        with pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(path), run_name="__main__")
        return capsys.readouterr().out

    return tool


def test_the_saved_config_has_the_defaults_and_runs_the_same(run, tool):
    run(options={"model.algorithm.loss": dict(type="SoftTreeLabels")})
    saved = load_config("run/toy.py", {"work_dir": "again"})
    assert saved.train_dataloader.sampler.balance == 0 and saved.model.algorithm.lambda_u == 1
    assert saved.model.algorithm.loss.beta == 10 and saved.optim_wrapper.optimizer.dampening == 0
    train(saved)
    assert_same_state("run/iter_12.pth", "again/iter_12.pth")
    assert train(load_config("run/toy.py", {"resume": True, "train_cfg.max_iters": 13}))["iter"] == 13
    assert "lambda_u=1.0" in tool("print_config", TOY)


def test_multiply_adds_are_those_of_a_hand_count(tool):
    """Two 3 x 3 convolutions, and the two levels' classifiers on 24 and 12 features."""
    with idle_runner(toy_config()) as runner:
        sides = []
        for layer in runner.module.modules():
            if hasattr(layer, "out_channels"):
                layer.register_forward_hook(
                    lambda layer, _, out: sides.append(out[0].numel() * layer.weight[0].numel())
                )
        runner.module.eval().classifier(runner.module.data_preprocessor.for_test(runner.data.test.images.load([0])))
    assert f"FLOPs: {sum(sides) + 24 * 2 + 12 * 6:,}\n" in tool("get_flops", TOY)


def test_the_plots_show_what_a_run_did(run, tool):
    right = round(run(options=RECORD)["test"]["level0/top1"] * 0.3)
    with idle_runner(toy_config()) as runner:
        assert planned_rates(runner)[:, 0].tolist() == [step["lr"] for step in recorded("run")]
    assert "peaks at 0.1," in tool("plot_schedule", TOY)
    assert f"{right} of 30 images" in tool("confusion_matrix", TOY, "run/best.pth", "--level", "level0")
    last = json.loads(Path("run/history.jsonl").read_text().splitlines()[-1])
    assert f"top1 is {last['top1']:.4g} at step 12" in tool("analyze_logs", "run")
    assert all(Image.open(f"{name}.png").width > 400 for name in ("schedule", "confusion", "curves"))
