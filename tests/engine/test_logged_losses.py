"""Which of an algorithm's terms are trained on, and how they are logged."""

import sys
from pathlib import Path

import pytest
import torch

from hiermatch_mm.artifacts.history import read_history
from hiermatch_mm.engine.losses import LossMeter, means
from hiermatch_mm.errors import HierMatchError
from tests.support.runs import load, tool, toy_file


def last_logged(folder):
    return [entry for entry in read_history(Path(folder, "history.jsonl")) if entry["kind"] == "train"][-1]


def own(folder):
    return load(f"{folder}/iter_12.pth")["state_dict"]["algorithm.own"]


@pytest.mark.parametrize(("name", "trained"), [("unsup_loss", True), ("loss_late", True), ("distance", False)])
def test_a_term_is_trained_if_its_name_has_loss_and_logged_whenever_it_starts(run, name, trained):
    run(options={"model.algorithm": dict(type="LateTerm", name=name)}, validate=False)
    logged = last_logged("run")
    assert (own("run") > 0.3).all() if trained else not own("run").any()
    parts = [f"level{level}/{term}" for level in (0, 1) for term in ("loss_sup", name)]
    assert logged["loss"] == pytest.approx(sum(logged[part] for part in parts[:: 1 if trained else 2]))


@pytest.mark.parametrize("optimizer", ["SGD", "FilterMuon"])
def test_fused_optimizers_take_a_parameter_that_joins_late(run, optimizer):
    options = {"model.algorithm": dict(type="LateTerm"), "optim_wrapper.optimizer.type": optimizer}
    for name in ("fused", "plain"):
        run(name, options | {"optim_wrapper.optimizer.fused": name == "fused"}, validate=False)
    torch.testing.assert_close(own("fused"), own("plain"))


@pytest.mark.extra
@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's name for the loopback interface")
def test_a_late_term_on_one_rank_of_two():
    config = toy_file("late.py", model=dict(algorithm=dict(_delete_=True, type="LateTerm", rank=1)))
    tool("dist_train.sh", config, 2, "--work-dir", "run", "--no-validate")
    assert (own("run") > 0.1).all() and 0 < last_logged("run")["level0/loss_late"] < 1


def test_each_mean_is_over_the_steps_that_had_the_term():
    meter = LossMeter()
    for step, terms in enumerate([{"loss": 1.0}, {"loss": 2.0, "b_loss": 10.0}, {"loss": 3.0, "b_loss": 20.0}], 1):
        meter.add({name: torch.tensor(value) for name, value in terms.items()}, step)
    assert means(meter.drain()) == {"loss": 2, "b_loss": 15}
    meter.add({"loss": torch.tensor(torch.inf), "b_loss": torch.tensor(torch.inf)}, 4)
    with pytest.raises(HierMatchError, match="at step 4: b_loss"):
        meter.check()


def test_coarse_weight_scales_all_but_the_finest_level(run):
    run(
        options={"model.algorithm": dict(type="Supervised", label_smoothing=0.3), "model.coarse_weight": 2.5},
        validate=False,
    )
    logged = last_logged("run")
    assert logged["loss"] == pytest.approx(2.5 * logged["level0/loss_sup"] + logged["level1/loss_sup"])
