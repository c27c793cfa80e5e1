"""Real processes, over gloo on the loopback address."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest

from hiermatch_mm import apis
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.datasets.loader import LoaderSettings
from hiermatch_mm.engine import HierMatchRunner
from hiermatch_mm.errors import HierMatchError
from tests.support.runs import (
    RECORD,
    TOY,
    assert_same_state,
    fault,
    finish,
    free_port,
    recorded,
    start,
    tool,
    toy_config,
    toy_file,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's name for the loopback interface")

STATEFUL = dict(
    model=dict(backbone=dict(_delete_=True, type="DropoutNet"), algorithm=dict(_delete_=True, type="DriftingFixMatch"))
)


def two_nodes(config, *arguments):
    port = free_port()
    return [start("dist_train.sh", config, 1, *arguments, NNODES=2, NODE_RANK=node, PORT=port) for node in (0, 1)]


@pytest.mark.extra
def test_two_ranks_and_accumulation_both_give_the_gradient_of_the_joined_batch():
    config = toy_file(
        "exact.py",
        model=dict(backbone=dict(type="FrozenNormNet"), algorithm=dict(threshold=0.2)),
        data_preprocessor=dict(weak=[], strong=[]),
        train_dataloader=dict(batch_size=None, global_batch_size=8),
    )
    assert "global batch is 8 finest-labelled images: 4 in each of 2" in tool(
        "dist_train.sh", config, 2, "--work-dir", "two"
    )
    apis.train(load_config(config, {"work_dir": "one"}))
    apis.train(load_config(config, {"work_dir": "halves", "optim_wrapper.accumulative_counts": 2}))
    for other in ("two", "halves"):  # momentum buffers are sums of the gradients
        assert_same_state("one/iter_12.pth", f"{other}/iter_12.pth", rtol=1e-4, atol=1e-5)


@pytest.mark.extra
def test_two_nodes_stop_together_resume_exactly_and_score_what_they_saved():
    config = toy_file("job.py", **STATEFUL, **RECORD)
    tool("dist_train.sh", config, 2, "--work-dir", "calm")
    for first, second in zip(recorded("calm", 0), recorded("calm", 1), strict=True):
        assert first["indices"] != second["indices"] and first["seed"] != second["seed"]
        assert first["state"] == second["state"]

    stopping = toy_file("stopping.py", **STATEFUL, **fault(6, "SIGTERM", rank=1))
    for node in two_nodes(stopping, "--work-dir", "rough"):
        assert "Traceback" not in finish(node, 143)
    assert WorkFolder("rough").steps() == [4, 6]
    for node in two_nodes(config, "--work-dir", "rough", "--resume"):
        finish(node)
    for name in ("iter_12.pth", "best.pth"):
        assert_same_state(f"calm/{name}", f"rough/{name}")

    # 30 test images in batches of 7 do not share out evenly.
    metrics = json.loads(Path("calm/metrics.json").read_text())
    assert (metrics["val"]["images"], metrics["test"]["images"]) == (18, 30)
    assert apis.test(load_config(config), "calm/best.pth") == metrics["test"]
    alone = load_config(config, {"work_dir": "alone", "load_from": "calm/best.pth"})
    assert HierMatchRunner(alone).val() == metrics["val"]
    assert len(list(Path("calm").glob("*/*.log"))) == 1

    # Another number of ranks carries on.
    assert (
        apis.train(load_config(config, {"work_dir": "calm", "resume": True, "train_cfg.max_iters": 14}))["iter"] == 14
    )
    assert len(recorded("calm")) == 2


@pytest.mark.extra
def test_dist_test_with_more_ranks_than_batches(run):
    metrics = run()
    options = ["--out", "scores.json", "--cfg-options", "test_dataloader.batch_size=100"]
    tool("dist_test.sh", TOY, "run/best.pth", 2, *options)
    assert json.loads(Path("scores.json").read_text()) == metrics["test"]


def test_a_dead_rank_ends_the_job_on_every_node():
    config = toy_file("dying.py", **fault(6, "SIGKILL", rank=1))
    survivor, victim = (finish(node, code=None) for node in two_nodes(config, "--work-dir", "run"))
    assert "Lost contact" in survivor and "killed by SIGKILL" in victim
    assert WorkFolder("run").steps() == [4]


@pytest.mark.extra
def test_one_ranks_non_finite_loss_stops_both():
    config = toy_file("nan.py", **fault(6, "nan_weight", rank=1))
    output = tool("dist_train.sh", config, 2, "--work-dir", "run", code=1)
    assert "not finite at step 6: loss_sup at level 'level0'" in output and "Traceback" not in output


@pytest.mark.extra
def test_sigterm_to_the_launcher_saves():
    options = ["train_cfg.max_iters=100000", "default_hooks.checkpoint.interval=-1"]
    process = start("dist_train.sh", TOY, 2, "--work-dir", "run", "--cfg-options", *options)
    assert any("Iter(train)" in line for line in process.stdout)
    process.send_signal(signal.SIGTERM)
    assert "Traceback" not in finish(process, 143)
    assert len(WorkFolder("run").steps()) == 1


@pytest.mark.extra
def test_slurm_train_against_a_stand_in_for_srun(tmp_path):
    programs = {
        "scontrol": "echo 127.0.0.1",
        "srun": 'echo "$@" > srun.txt; while [[ $1 == --* ]]; do shift; done; '
        "export SLURM_NTASKS=2 SLURM_NODELIST=here; "
        'SLURM_PROCID=1 SLURM_LOCALID=1 "$@" & SLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!',
    }
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    variables = dict(GPUS=2, SRUN_ARGS="--time=5 --requeue", PATH=f"{tmp_path}:{os.environ['PATH']}")
    output = tool("slurm_train.sh", "queue", "job", TOY, "run", "--resume", **variables)
    assert "in each of 2 process" in output and Path("run/metrics.json").exists()
    asked = set(Path("srun.txt").read_text().split())
    assert asked >= {"--partition=queue", "--job-name=job", "--gres=gpu:2", "--ntasks=2", "--requeue"}


@pytest.mark.parametrize("name", ["fixmatch", "mixmatch"])
def test_the_papers_global_batch_is_kept(name):
    settings = LoaderSettings(**load_config(CONFIGS / f"hiermatch/{name}_wrn28-8_cifar100.py").train_dataloader)
    assert [settings.per_process(ranks) for ranks in (1, 2, 4, 8)] == [64, 32, 16, 8]
    with pytest.raises(HierMatchError, match="cannot be cut into 3"):
        settings.per_process(3)


def test_a_changed_global_batch_is_announced(run, capsys):
    run(options={"train_dataloader.global_batch_size": 64, "train_cfg.max_iters": 1}, validate=False)
    assert "not the config's global batch of 64" in capsys.readouterr().out


def test_several_processes_without_a_launcher_are_refused(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(HierMatchError, match="--launcher pytorch"):
        apis.train(toy_config())
