"""Training under AmpOptimWrapper, with the CPU's autocast and gradient scaler in place of CUDA's."""

from contextlib import contextmanager

import pytest
import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper

from hiermatch_mm.engine import HierMatchRunner
from hiermatch_mm.optim import SGD, FilterMuon
from hiermatch_mm.registry import OPTIM_WRAPPERS
from tests.support.runs import toy_config

pytestmark = pytest.mark.filterwarnings("ignore:Detected call of `scheduler.step")


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(AmpOptimWrapper):
    def __init__(self, init_scale=2.0**24, **kwargs):
        OptimWrapper.__init__(self, **kwargs)
        self._scale_update_param, self.loss_scaler = None, torch.amp.GradScaler("cpu", init_scale=init_scale)

    @contextmanager
    def optim_context(self, model):
        with OptimWrapper.optim_context(self, model), torch.autocast("cpu", torch.float16):
            yield


ALGORITHMS = [
    *(dict(type=f"{name}Match", restrict=True, align=True) for name in ("Fix", "Free", "Soft")),
    dict(type="MixMatch", lambda_u=10),
]
OPTIMIZERS = {
    "SGD": dict(type="SGD", lr=0.1, momentum=0.9, nesterov=True, fused=True),
    "FilterMuon": dict(type="FilterMuon", lr=0.1, momentum=0.9, fused=True),
    "AdamW": dict(type="AdamW", lr=0.03, fused=True),
}


@pytest.mark.parametrize(
    ("algorithm", "optimizer"),
    [*((part, "SGD") for part in ALGORITHMS), (ALGORITHMS[1], "FilterMuon"), (ALGORITHMS[1], "AdamW")],
    ids=lambda part: part if isinstance(part, str) else part["type"],
)
def test_it_learns_though_the_first_steps_overflow(run, algorithm, optimizer):
    options = {"model.algorithm": algorithm, "train_cfg.max_iters": 60, "train_cfg.val_interval": 60}
    options |= {"optim_wrapper.type": "CpuAmpOptimWrapper", "default_hooks.checkpoint.interval": -1}
    metrics = run(
        options=options | {"optim_wrapper.optimizer": dict(_delete_=True, weight_decay=1e-3, **OPTIMIZERS[optimizer])}
    )
    scale = torch.load("run/iter_60.pth")["training"]["optimizer"]["loss_scaler"]["scale"]
    assert 2**10 < scale < 2**23 and metrics["test"]["top1"] > 85


@pytest.mark.parametrize("kind", [SGD, FilterMuon])
def test_an_overflow_changes_nothing_and_the_scale_does_not_reach_the_weights(kind, monkeypatch):
    monkeypatch.setattr(torch, "empty_like", lambda values: torch.full_like(values, 7.0))  # memory that was in use
    torch.manual_seed(0)
    scaled = [torch.nn.Parameter(torch.randn(shape)) for shape in ((4, 2, 3, 3), (5,))]
    plain = [torch.nn.Parameter(weight.detach().clone()) for weight in scaled]
    ours, reference = kind(scaled, lr=0.1, momentum=0.9, fused=True), kind(plain, lr=0.1, momentum=0.9)
    scaler = torch.amp.GradScaler("cpu")
    for factor in (torch.inf, 1, torch.inf, 2, 3):
        for optimizer, weights in ((ours, scaled), (reference, plain)):
            optimizer.zero_grad()
            loss = factor * sum(weight.sin().sum() for weight in weights)
            if optimizer is ours:
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
            elif factor != torch.inf:
                loss.backward()
                optimizer.step()
        torch.testing.assert_close(scaled, plain, atol=5e-3, rtol=0)


def test_only_the_backbone_runs_in_the_wrappers_type(monkeypatch):
    monkeypatch.setattr("hiermatch_mm.engine.precision.has_bfloat16", lambda device_type: True)
    options = {"work_dir": "run", "val_cfg": None, "train_cfg.max_iters": 1, "cpu.amp": True, "device": "cpu"}
    runner, seen = HierMatchRunner(toy_config(options | {"optim_wrapper.type": "CpuAmpOptimWrapper"})), set()
    runner.module.classifier.backbone[0].register_forward_hook(lambda _, __, out: seen.add(out.dtype))
    runner.module.algorithm.register_forward_pre_hook(lambda *_: seen.add(torch.is_autocast_enabled("cpu")))
    runner.train()
    assert seen == {torch.float16, False}
