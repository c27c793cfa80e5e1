"""The habits of mmengine's and mmpretrain's users, written as they would write them."""

import json
import math
import pickle
import runpy
import sys
from pathlib import Path

import mmpretrain
import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import CheckpointHook, EMAHook, Hook, LoggerHook
from mmengine.runner import Runner

from hiermatch_mm.engine import FusedEMAHook, HierMatchRunner, LevelLoggerHook, SafeCheckpointHook
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.registry import HOOKS
from tests.support.photos import hiermatch
from tests.support.runs import RECORD, ROOT, TOY, assert_same_state, fault, load, recorded, tool, toy_config, toy_file

STOCK = dict(
    runtime_info=dict(type="RuntimeInfoHook"),
    timer=dict(type="IterTimerHook"),
    sampler_seed=dict(type="DistSamplerSeedHook"),
    logger=dict(type="LoggerHook", interval=3, log_metric_by_epoch=False),
    ema=dict(type="EMAHook", momentum=0.3, update_buffers=True),
    checkpoint=dict(
        type="CheckpointHook", by_epoch=False, interval=2, max_keep_ckpts=2, save_best=["top1", "tree_distance"]
    ),
)


def names(folder, pattern="*.pth"):
    return sorted(path.name for path in Path(folder).glob(pattern))


@pytest.mark.parametrize("where", ["default_hooks", "custom_hooks"])
def test_stock_hooks_log_save_and_resume_exactly(run, where, capsys):
    def with_hooks(*more):
        hooks = {"default_hooks": STOCK, "custom_hooks": list(more)}
        return hooks if where == "default_hooks" else {"custom_hooks": [*STOCK.values(), *more]}

    metrics = run("whole", with_hooks())
    lines = [line for line in capsys.readouterr().out.splitlines() if "Iter(train)" in line]
    assert all(word in line for line in lines for word in ("lr: ", "eta: ", "data_time: ", "level1/loss_unsup: "))
    assert [line.split("[")[1][:2] for line in lines][-3:] == [" 6", " 9", "12"]
    assert names("whole", "iter_*") == ["iter_10.pth", "iter_12.pth"] and len(names("whole", "best_*_iter_*")) == 2
    assert load(f"whole/best_top1_iter_{metrics['checkpoint_iter']}.pth")["meta"]["val"] == metrics["val"]
    with pytest.raises(RuntimeError, match="went away"):
        run("parts", with_hooks(dict(type="Fault", step=8, action="crash")))
    assert run("parts", with_hooks() | {"resume": True})["test"] == metrics["test"]
    assert_same_state("whole/iter_12.pth", "parts/iter_12.pth")
    assert names("whole") == names("parts")
    hiermatch("report", "whole", "--out", "page.html")


@HOOKS.register_module()
class OwnCheckpointHook(CheckpointHook):
    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        super().after_train_iter(runner, batch_idx, data_batch, outputs)
        if runner.iter == 2:
            runner.save_checkpoint(runner.work_dir, "mine.pth", by_epoch=False)


def test_a_subclass_with_its_own_folder_and_names_resumes_too(run):
    hook = dict(type="OwnCheckpointHook", by_epoch=False, interval=5, out_dir="disk", filename_tmpl="step{:03d}.pt")
    options = {"default_hooks.checkpoint": hook | dict(published_keys=["state_dict"])}
    run("whole", options)
    with pytest.raises(KeyboardInterrupt):
        run("parts", options | fault(7, "SIGINT"))
    run("parts", options | {"resume": True})
    assert_same_state("disk/whole/step012.pt", "disk/parts/step012.pt")
    assert load("whole/mine.pth")["meta"]["iter"] == 3 and "step007.pt" in names("disk/parts", "*")
    assert list(load(next(Path("disk/whole").glob("step012-*.pt")))) == ["state_dict"]


def test_our_hooks_are_theirs():
    pairs = ((SafeCheckpointHook, CheckpointHook), (LevelLoggerHook, LoggerHook), (FusedEMAHook, EMAHook))
    assert all(issubclass(*pair) for pair in pairs)


@HOOKS.register_module()
class Watcher(Hook):
    priority = "LOWEST"

    def before_train(self, runner):
        self.losses, self.in_hub = [], []

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.losses.append(outputs["loss"])
        self.in_hub.append(len(runner.message_hub.get_scalar("train/loss").data[0]))


@pytest.mark.parametrize("hooks", [{}, {"runtime_info": dict(type="RuntimeInfoHook")}])
def test_the_hub_fills_at_log_steps_with_no_sync_between(hooks, monkeypatch, capsys):
    options = {"work_dir": "run", "optim_wrapper.clip_grad": dict(max_norm=1), "custom_hooks": [dict(type="Watcher")]}
    processor = dict(
        window_size=2, custom_cfg=[dict(data_src="loss", log_name="worst", method_name="max", window_size=9)]
    )
    runner = HierMatchRunner(
        toy_config(options | {"default_hooks": hooks, "log_processor": processor, "val_cfg": None})
    )
    reads = set()
    for name in ("item", "tolist", "__float__"):
        read = getattr(torch.Tensor, name)
        monkeypatch.setattr(torch.Tensor, name, lambda self, read=read: reads.add(runner.iter + 1) or read(self))
    runner.train()
    monkeypatch.undo()
    watcher, hub = runner.hooks[-1], runner.message_hub
    assert reads <= {1, 4, 8, 12, 13} and watcher.in_hub == [1, 1, 1, 4, 4, 4, 4, 8, 8, 8, 8, 12]
    losses = [loss.item() for loss in watcher.losses]
    assert hub.get_scalar("train/loss").data[0].tolist() == pytest.approx(losses)
    assert {"train/lr", "train/grad_norm", "train/loss_sup", "train/level0/loss_unsup"} <= hub.log_scalars.keys()
    last = [line for line in capsys.readouterr().out.splitlines() if "Iter(train)" in line][-1]
    assert f" loss: {sum(losses[-2:]) / 2:.4f}" in last and f"worst: {max(losses[-9:]):.4f}" in last


def test_mmpretrains_tool_plots_our_logs(run, monkeypatch):
    run()
    script = Path(mmpretrain.__file__).parent / ".mim/tools/analysis_tools/analyze_logs.py"
    log = next(Path("run").glob("*/vis_data/2*.json"))
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr(sys, "argv", ["", "plot_curve", str(log), "--keys", "loss", "top1", "--out", "curve.png"])
    runpy.run_path(str(script), run_name="__main__")
    assert Path("curve.png").stat().st_size > 5000


def test_the_stock_runner_trains_our_parts():
    cfg = Config.fromfile(ROOT / "configs/examples/stock_runner.py")
    cfg.merge_from_dict({"train_cfg.max_iters": 40, "model.backbone.channels": (16, 32)})
    cfg.train_dataloader.sampler.unlabelled_from = 0.5
    runner = Runner.from_cfg(cfg)
    runner.train()
    rates = runner.message_hub.get_scalar("train/garment/pass_rate").data[0]
    assert type(runner) is Runner and len(rates) == runner.iter == 40 and not rates[:20].any() and rates[20:].any()
    assert runner.test()["top1"] > 25


METRICS = [dict(type="mmpretrain.Accuracy", topk=(1, 5)), dict(type="mmpretrain.ConfusionMatrix")]


@pytest.mark.parametrize("ours", [[], [dict(type="HierarchicalAccuracy")]])
def test_mmpretrains_metrics_evaluate(run, ours, capsys):
    config = toy_file("theirs.py", val_evaluator=ours + METRICS, test_evaluator=ours + METRICS)
    hiermatch("train", config, "--work-dir", "theirs")
    found, expected = json.loads(Path("theirs/metrics.json").read_text())["test"], run()["test"]
    assert [found["accuracy/top1"], found["accuracy/top5"]] == pytest.approx([expected["top1"], expected["top5"]])
    matrix = torch.tensor(found["confusion_matrix/result"])
    assert matrix.sum(dim=1).tolist() == [5] * 6 and 100 * matrix.trace() / 30 == pytest.approx(expected["top1"])
    assert "test accuracy/top1" in capsys.readouterr().out
    hiermatch("report", "theirs", "--out", "page.html")


@pytest.mark.extra
@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's name for the loopback interface")
def test_a_prediction_per_image_and_their_metrics_on_uneven_ranks(run):
    expected, config = run()["test"], toy_file("theirs.py", test_evaluator=METRICS)
    hiermatch("test", TOY, "run/best.pth", "--out", "one.json", "--out-item", "pred")
    printed = tool("dist_test.sh", config, "run/best.pth", 2, "--out", "two.pkl", "--out-item", "pred")
    one, two = json.loads(Path("one.json").read_text()), pickle.loads(Path("two.pkl").read_bytes())
    assert [row["sample_idx"] for row in two] == list(range(30)) and f"accuracy/top1: {expected['top1']:.2f}" in printed
    torch.testing.assert_close(
        torch.tensor([row["pred_score"] for row in one]), torch.stack([row["pred_score"] for row in two])
    )
    assert 100 * sum(row["pred_label"] == row["gt_label"] for row in one) / 30 == pytest.approx(expected["top1"])


def test_schedules_in_epochs_resume_within_one(run):
    """Twelve finest labels in batches of four make three steps an epoch."""
    schedules = [
        dict(type="LinearLR", start_factor=0.25, by_epoch=True, end=1, convert_to_iter_based=True),
        dict(type="MultiStepLR", milestones=[2, 3], gamma=0.1),
    ]
    options = {
        "train_cfg": dict(_delete_=True, by_epoch=True, max_epochs=4, val_interval=2),
        "param_scheduler": schedules,
    }
    options |= {"train_dataloader.batch_size": 4, "default_hooks.checkpoint": dict(type="CheckpointHook", interval=2)}
    run("whole", options | RECORD)
    assert [step["lr"] for step in recorded("whole")] == pytest.approx(
        [0.025, 0.0625, *[0.1] * 4, *[0.01] * 3, *[0.001] * 3]
    )
    assert names("whole") == ["best.pth", "iter_12.pth", "iter_6.pth"]
    with pytest.raises(KeyboardInterrupt):
        run("parts", options | fault(8, "SIGINT"))
    run("parts", options | {"resume": True})
    assert_same_state("whole/iter_12.pth", "parts/iter_12.pth")


@pytest.mark.parametrize("constructor", [None, "mmpretrain.LearningRateDecayOptimWrapperConstructor"])
def test_layer_wise_decay_and_timm_keywords(constructor):
    backbone = dict(type="TimmBackbone", name="test_vit", pretrained=False, patch_size=4, depth=3)
    options = {"model.backbone": backbone, "optim_wrapper.paramwise_cfg.layer_decay_rate": 0.5, "work_dir": "run"}
    options |= {"train_cfg.max_iters": 1, "param_scheduler": None}
    runner = HierMatchRunner(toy_config(options | ({"optim_wrapper.constructor": constructor} if constructor else {})))
    runner.train()
    rates = {weight: group["lr"] for group in runner.optim_wrapper.optimizer.param_groups for weight in group["params"]}
    vit, head = runner.module.classifier.backbone.model, runner.module.classifier.head
    weights = [vit.pos_embed, *(block.attn.qkv.weight for block in vit.blocks), next(head.parameters())]
    assert [math.log2(rates[weight] / 0.1) for weight in weights] == [-4, -3, -2, -1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train_dataloader.dataset": dict(type="mmpretrain.CUB")}, "MMPretrainDataset"),
        ({"dataset": dict(_delete_=True, type="mmpretrain.CUB", data_root="x")}, "MMPretrainDataset"),
        ({"val_dataloader.sampler": dict(type="DefaultSampler", shuffle=False)}, "yields single images"),
        ({"train_cfg.by_epoch": True}, "with max_epochs"),
        ({"optim_wrapper.paramwise_cfg.layer_decay_rate": 0.5}, "needs a backbone with get_layer_depth"),
        ({"default_hooks.checkpoint": dict(type="CheckpointHook", out_dir="s3://bucket")}, "local folder"),
        ({"model.backbone": dict(type="TimmBackbone", name="test_vit", dept=1)}, "dept"),
        ({"data_preprocessor.strong": [dict(type="torchvision/CenterCrop", size=4)]}, "one size"),
        ({"data_preprocessor.weak": [dict(type="mmcv.Normalize", mean=[0] * 3, std=[1] * 3)]}, "must give uint8"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_step(run, options, message):
    with pytest.raises(HierMatchError, match=message):
        run(options=options | fault(1, "crash"))
