import json
import subprocess
import sys

import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook

from contenders import baseline, ours
from hiermatch_mm.algorithms import FixMatch
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.models import SplitHead
from hiermatch_mm.structures import Rows, ViewBatch
from tests.support.cifar import write_cifar
from tests.support.parts import tree
from tests.support.runs import ROOT


def test_the_baseline_computes_the_same_loss():
    torch.manual_seed(0)
    head, (images, weak, strong), labels = SplitHead(4, tree(3)), 9 * torch.randn(3, 16, 4), torch.randint(3, (16,))
    weights = torch.full((16, 1), 1 / 16)
    batch = ViewBatch(
        Rows((images,), labels[:, None], weights, None),
        Rows((weak, strong), -1 + 0 * labels[:, None], weights, None),
        (),
    )
    terms = FixMatch(tree(3))(head, batch)
    found = baseline.fixmatch(lambda inputs: head(inputs)[0], [images, labels], [weak, strong, labels])
    assert 0 < terms["pass_rate"] < 1 and found.item() == pytest.approx(
        (terms["loss_sup"] + terms["loss_unsup"]).item()
    )


@pytest.mark.extra
def test_json_is_all_that_is_printed(tmp_path):
    write_cifar(tmp_path / "data" / "cifar100")
    options = ["split.budget=(100,100)", "split.val_size=0", "train_dataloader.batch_size=2", "model.backbone.depth=10"]
    command = [sys.executable, ROOT / "benchmarks/speed.py", "--json", "--suites", "mixmatch", "--rounds", "1"]
    result = json.loads(
        subprocess.run([*command, "--cfg-options", *options], stdout=subprocess.PIPE, check=True).stdout
    )
    assert all(result["mixmatch"][key] > 0 for key in ("step_ms", "baseline_ms", "network_only_ms", "share_of_matmul"))


@pytest.mark.skipif(torch.cuda.is_available(), reason="`cpu` applies only without a GPU")
@pytest.mark.parametrize("amp", [True, False])
def test_the_baseline_computes_in_our_precision(tmp_path, monkeypatch, amp):
    write_cifar(tmp_path / "data" / "cifar100")
    monkeypatch.setattr("hiermatch_mm.engine.precision.has_bfloat16", lambda device_type: True)
    options = {"split": dict(budget=(100, 100), val_size=0), "train_dataloader.batch_size": 1, "cpu.amp": amp}
    options["model.backbone"] = dict(depth=10, width=1)
    cfg = load_config(CONFIGS / "hiermatch/fixmatch_wrn28-8_cifar100.py", options).to_dict()

    def serve(step):
        seen = set()
        with register_module_forward_hook(lambda layer, _, out: seen.add(out.dtype) if is_conv(layer) else None):
            step()
        assert seen == {torch.bfloat16 if amp else torch.float32}

    def is_conv(layer):
        return isinstance(layer, torch.nn.Conv2d)

    baseline.plain(cfg, False, serve)
    ours.network_only(cfg, serve)
