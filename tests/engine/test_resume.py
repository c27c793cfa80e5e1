"""Runs that are stopped, broken and continued."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch

from hiermatch_mm import apis
from hiermatch_mm.artifacts.checkpoint import read_checkpoint
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.datasets import ArrayImages
from hiermatch_mm.engine.signals import Stopped
from hiermatch_mm.errors import HierMatchError
from tests.support.photos import contents
from tests.support.runs import (
    FIXTURES,
    RECORD,
    TOY,
    assert_same_state,
    fault,
    finish,
    load,
    recorded,
    start,
    tool,
    toy_config,
    toy_file,
)

RESUME = {"resume": True}
STATEFUL = {"model.backbone": dict(type="DropoutNet"), "model.algorithm": dict(type="DriftingFixMatch")}
VARIANTS = {
    "dropout and algorithm state": STATEFUL,
    "mixmatch with adam and one cycle": {
        "model.algorithm": dict(type="MixMatch"),
        "optim_wrapper.optimizer": dict(_delete_=True, type="AdamW", lr=0.01, weight_decay=0.02, fused=True),
        "param_scheduler": [dict(type="OneCycleLR", eta_max=0.02)],
    },
    "chained schedules, no ema": {
        "param_scheduler": [dict(type="LinearLR", end=3), dict(type="MultiStepLR", begin=3, milestones=[2, 6])],
        "default_hooks.ema": None,
    },
    "the parts of hiermatch+": {
        "model.head.type": "MarginalHead",
        "model.algorithm": dict(type="FreeMatch", restrict=True, align=True),
        "optim_wrapper.optimizer.type": "FilterMuon",
        "train_dataloader.sampler.unlabelled_from": 0.4,
    },
    "accumulation and workers": {"optim_wrapper.accumulative_counts": 3, "train_dataloader.num_workers": 1},
}


def assert_same_run(first, second):
    for name in ("iter_12.pth", "best.pth"):
        assert_same_state(f"{first}/{name}", f"{second}/{name}")
    assert load(f"{first}/best.pth")["meta"]["iter"] == load(f"{second}/best.pth")["meta"]["iter"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_resuming_after_signals_and_crashes_is_bit_exact(run, variant):
    options = VARIANTS[variant] | RESUME
    run("calm", options)
    for step, action, during, saved in ((3, "SIGTERM", "train", 3), (4, "SIGINT", "val", 4), (7, "SIGINT", "train", 7)):
        with pytest.raises(Stopped, match=action):
            run("rough", options | fault(step, action, during=during))
        assert WorkFolder("rough").steps()[-1] == saved
    with pytest.raises(RuntimeError, match="went away"):
        run("rough", options | fault(10, "crash"))
    run("rough", options)
    assert_same_run("calm", "rough")


def test_the_best_score_survives_a_resume(run):
    first = run(options={"train_cfg.max_iters": 60, "train_cfg.val_interval": 30})
    best = Path("run/best.pth").read_bytes()
    ruinous = {"optim_wrapper.optimizer.lr": 30, "param_scheduler.shape": "fixmatch", "default_hooks.ema": None}
    second = run(options={"train_cfg.max_iters": 64, "train_cfg.val_interval": 64} | ruinous | RESUME)
    assert (second["val"], second["iter"]) == (first["val"], 64)
    assert Path("run/best.pth").read_bytes() == best
    assert second["train_seconds"] > first["train_seconds"]


def test_a_resumed_run_follows_its_new_length_and_rate(run):
    longer = {"train_cfg.max_iters": 20, "optim_wrapper.optimizer.lr": 0.05} | RECORD
    run("whole", longer, validate=False)
    run("extended", validate=False)
    run("extended", longer | RESUME, validate=False)
    assert recorded("extended") == recorded("whole")[12:]


def test_resuming_at_step_a_billion_loads_only_the_batches_left(run, monkeypatch):
    run(validate=False)
    checkpoint = load("run/iter_12.pth")
    checkpoint["meta"]["iter"] = 10**9
    torch.save(checkpoint, f"run/iter_{10**9}.pth")
    loads, real = [], ArrayImages.load
    monkeypatch.setattr(ArrayImages, "load", lambda self, indices: loads.append(indices) or real(self, indices))
    run(options={"train_cfg.max_iters": 10**9 + 2} | RESUME, validate=False)
    assert len(loads) == 2


def test_resuming_from_a_path_into_another_folder(run):
    run("first", {"train_cfg.val_interval": 12})
    run("second", {"train_cfg.val_interval": 12, "resume": "first/iter_4.pth"})
    assert_same_run("first", "second")
    with pytest.raises(HierMatchError, match="second already holds a run"):
        run("second", {"resume": "first/iter_8.pth"})
    with pytest.raises(HierMatchError, match="only weights"):
        run("third", {"resume": "first/best.pth"})


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"split.budget": (18, 24)}, "12 training labels at level 'level1', not 18"),
        ({"split.budget": (12,)}, "levels were level0, level1 and are now level1"),
        ({"dataset.branches": (3, 2)}, "the level0 'c02' is new"),
        ({"randomness.seed": 5}, "not the same ones. That run's seed was 0"),
        ({"split.file": "run/split.json", "dataset.scramble": range(120)}, "labels at level 'level1' have changed"),
        ({"model.algorithm": dict(type="MixMatch")}, "its algorithm was FixMatch"),
        ({"train_cfg.max_iters": 3}, "past the end"),
    ],
)
def test_resuming_with_other_data_is_refused(run, change, difference):
    run(options={"train_cfg.max_iters": 4}, validate=False)
    before = contents("run")
    with pytest.raises(HierMatchError, match=difference):
        run(options=change | RESUME)
    assert before.items() <= contents("run").items()


def test_a_second_start_leaves_the_first_run_alone(run):
    run()
    before = contents("run")
    with pytest.raises(HierMatchError, match="already holds a run"):
        run(options={"randomness.seed": 1})
    assert contents("run") == before
    apis.test(toy_config({"work_dir": "run", "randomness.seed": 1}), "run/best.pth")
    assert before.items() <= contents("run").items()


def test_the_default_folder_is_numbered_and_resume_takes_the_last():
    starts = [apis.train(toy_config(options), validate=False)["work_dir"] for options in ({}, {}, RESUME)]
    assert starts == ["work_dirs/toy", "work_dirs/toy_2", "work_dirs/toy_2"]


def test_resume_never_replaces_what_it_cannot_continue(run):
    run()
    best = Path("run/best.pth").read_bytes()
    with pytest.raises(HierMatchError, match="has later checkpoints"):
        run(options={"resume": "run/iter_4.pth"})
    for path in Path("run").glob("iter_*.pth"):
        path.unlink()
    with pytest.raises(HierMatchError, match="holds a finished run"):
        run(options=RESUME)
    Path("run/metrics.json").unlink()
    run(options=RESUME | {"randomness.seed": 1})
    assert Path("run/best_before_restart_1.pth").read_bytes() == best


def test_two_runs_cannot_share_a_folder(run):
    other = WorkFolder("run")
    other.lock()
    with pytest.raises(HierMatchError, match="Another run is using"):
        run(options=RESUME)
    other.unlock()


def flip_a_weight_bit(data):
    weights = next(iter(torch.load("rough/iter_12.pth")["training"]["optimizer"]["state"].values()))
    at = data.index(bytes(weights["momentum_buffer"].untyped_storage())[:16])
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"", flip_a_weight_bit])
def test_a_damaged_newest_checkpoint_is_named_and_passed_over(run, capsys, damage):
    run("calm")
    shutil.copytree("calm", "rough")
    Path("rough/iter_12.pth").write_bytes(damage(Path("rough/iter_12.pth").read_bytes()))
    run("rough", RESUME)
    log = capsys.readouterr().out
    assert "iter_12.pth is damaged" in log and "iter_8.pth at step 8" in log
    assert_same_run("calm", "rough")


def test_if_all_are_damaged_nothing_is_overwritten(run):
    Path("run").mkdir()
    Path("run/iter_4.pth").write_text("?")
    with pytest.raises(HierMatchError, match="Every checkpoint"):
        run(options=RESUME)


@pytest.mark.extra
@pytest.mark.parametrize(("action", "code"), [("disk_full", 1), ("die_in_write", -signal.SIGXFSZ)])
@pytest.mark.parametrize("writing", ["iter_8.pth", "best.pth"])
def test_a_failed_write_leaves_the_previous_and_the_best(run, action, code, writing):
    common = dict(
        model=dict(backbone=dict(channels=(32, 128))),
        default_hooks=dict(checkpoint=dict(max_keep_ckpts=1)),
        optim_wrapper=dict(optimizer=dict(lr=0.01)),
    )
    when = fault(8, action, during="val" if writing == "best.pth" else "train")
    output = tool("train.py", toy_file("rough.py", **common, **when), "--work-dir", "rough", code=code)
    if action == "disk_full":
        assert f"Cannot write rough/{writing}: File too large" in output and "Traceback" not in output
    else:
        assert Path(f"rough/.{writing}.partial").exists()
    assert WorkFolder("rough").steps() == [8 if writing == "best.pth" else 4]
    assert load("rough/best.pth")["meta"]["iter"] == 4

    run("calm", common)
    run("rough", common | RESUME)
    assert_same_run("calm", "rough")
    assert not list(Path("rough").glob(".*.partial"))


@pytest.mark.extra
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_every_process_saves_and_exits(number):
    options = ["train_cfg.max_iters=100000", "default_hooks.checkpoint.interval=-1", "train_dataloader.num_workers=2"]
    process = start("train.py", TOY, "--work-dir", "run", "--cfg-options", *options)
    assert any("Iter(train)" in line for line in process.stdout)
    os.killpg(process.pid, number)
    output = finish(process, 128 + number)
    assert "Continue with --resume" in output and "Traceback" not in output
    (step,) = WorkFolder("run").steps()
    assert read_checkpoint(Path(f"run/iter_{step}.pth"))["meta"]["iter"] == step


@pytest.mark.parametrize(
    ("breakage", "message"),
    [
        (fault(6, "nan_weight"), "not finite at step 6: loss_sup at level 'level0', loss_unsup at level 'level0'. "),
        (fault(8, "nan_gradient"), "head.classifiers.0.weight is not finite after step 8"),
    ],
)
def test_a_non_finite_run_stops_before_it_is_saved(run, breakage, message):
    with pytest.raises(HierMatchError, match=message):
        run(options=breakage | {"default_hooks.logger.interval": 1000})
    assert WorkFolder("run").steps() == [4] and load("run/best.pth")["meta"]["iter"] == 4


def test_nothing_in_a_checkpoint_is_executed(run, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    run(options={"train_cfg.max_iters": 4}, validate=False)
    checkpoint = load("run/iter_4.pth")
    checkpoint["meta"]["cfg"] = checkpoint["meta"]["config"]["x"] = f"import os; os.mkdir('{tmp_path}/ran')"
    torch.save(checkpoint, "run/iter_4.pth")
    run(options=RESUME, validate=False)
    torch.save(checkpoint | {"trap": Trap()}, "run/iter_12.pth")
    with pytest.raises(HierMatchError, match="more than plain data"):
        run(options=RESUME)
    with pytest.raises(HierMatchError, match="more than plain data"):
        apis.test(toy_config(), "run/iter_12.pth")
    assert not (tmp_path / "ran").exists()


def test_a_version_1_checkpoint_still_scores_and_resumes(run):
    path = FIXTURES / "checkpoint_v1.pth"
    meta = read_checkpoint(path)["meta"]
    assert meta["hierarchy"]["levels"] == ["level0", "level1"] and meta["model"]["data_preprocessor"]["weak"]
    assert apis.test(toy_config(), path)["top1"] == 100
    options = {"split.file": str(FIXTURES / "split_v1.json"), "train_cfg.max_iters": 82, "resume": str(path)}
    assert run(options=options)["test"]["top1"] == 100


def test_a_newer_format_is_refused():
    checkpoint = load(FIXTURES / "checkpoint_v1.pth")
    checkpoint["meta"]["version"] = 99
    torch.save(checkpoint, "new.pth")
    with pytest.raises(HierMatchError, match="newer hiermatch-mm"):
        read_checkpoint(Path("new.pth"))


@pytest.mark.extra
def test_random_kills():
    assert "Identical after 3 kills" in tool("../benchmarks/kill_and_resume.py", TOY, "--kills", 3, "--steps", 100)


@pytest.mark.extra
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_10000_steps():
    config = toy_file(
        "long.py",
        custom_hooks=[dict(type="Record", every=1000)],
        train_cfg=dict(max_iters=10001, val_interval=250),
        train_dataloader=dict(batch_size=2),
        default_hooks=dict(checkpoint=dict(interval=250, max_keep_ckpts=2), logger=dict(interval=10)),
    )
    tool("train.py", config, "--work-dir", "run")
    megabytes = [step["megabytes"] for step in recorded("run")]
    assert megabytes[-1] - megabytes[2] < 3, megabytes
