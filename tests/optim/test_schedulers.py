import math

import pytest
import torch

from hiermatch_mm.optim.schedulers import CosineLR, advance
from tests.support.runs import RECORD, recorded

WARM_UP = dict(type="LinearLR", start_factor=0.01, end=6)


def rates(folder):
    return [step["lr"] for step in recorded(folder)]


def line(step):
    return 0.01 + 0.99 * min(step, 5) / 5


def cosine(share):
    return (1 + math.cos(math.pi * max(share, 0))) / 2


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ([WARM_UP, dict(type="CosineLR")], lambda step: line(step) * cosine(step / 12)),
        ([dict(type="CosineLR"), WARM_UP], lambda step: line(step) * cosine(step / 12)),
        (
            dict(type="CosineLR", warmup=0.0, restart=0.75, restart_rate=0.3),
            lambda step: cosine(step / 9) if step < 9 else 0.3 * cosine((step - 9) / 3),
        ),
        ([WARM_UP, dict(type="CosineLR", begin=6)], lambda step: line(step) * cosine((step - 6) / 6)),
        (
            [dict(type="CosineLR"), dict(type="MultiStepLR", milestones=[4], gamma=0.1)],
            lambda step: cosine(step / 12) * (0.1 if step >= 4 else 1),
        ),
    ],
)
def test_schedules_compose(run, schedule, factor):
    run(options={"param_scheduler": schedule} | RECORD, validate=False)
    assert rates("run") == pytest.approx([0.1 * factor(step) for step in range(12)])


def test_mmengines_schedules_follow_a_resumed_runs_new_length_and_rate(run):
    options = {"param_scheduler": [WARM_UP, dict(type="CosineAnnealingLR", begin=6)]} | RECORD
    longer = options | {"train_cfg.max_iters": 20, "optim_wrapper.optimizer.lr": 0.05}
    run("whole", longer, validate=False)
    run("extended", options, validate=False)
    run("extended", longer | {"resume": True}, validate=False)
    assert rates("extended") == rates("whole")[12:]


@pytest.mark.filterwarnings("ignore:Detected call")
@pytest.mark.parametrize("steps", [0, 1, 3, 4, 9, 10, 15])
@pytest.mark.parametrize("begin", [0, 3])
def test_skipping_ahead_equals_stepping(steps, begin):
    optimizers = [torch.optim.SGD([torch.zeros(1)], lr=0.3) for _ in range(2)]
    skipped, stepped = (CosineLR(optimizer, 10, warmup=0.3, begin=begin) for optimizer in optimizers)
    advance([skipped], steps)
    for _ in range(steps):
        stepped.step()
    for _ in range(5):
        assert optimizers[0].param_groups[0]["lr"] == optimizers[1].param_groups[0]["lr"]
        skipped.step()
        stepped.step()
