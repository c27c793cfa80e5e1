import json
import subprocess
import sys

import pytest
import torch

from benchmarks import baseline
from hiermatch_mm.algorithms import FixMatch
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
        Rows((images,), labels[:, None], weights), Rows((weak, strong), -1 + 0 * labels[:, None], weights), ()
    )
    terms = FixMatch(tree(3))(head, batch)
    found = baseline.fixmatch(lambda inputs: head(inputs)[0], [images, labels], [weak, strong, labels])
    assert 0 < terms["pass_rate"] < 1 and found.item() == pytest.approx(
        (terms["loss_sup"] + terms["loss_unsup"]).item()
    )


def test_json_is_all_that_is_printed(tmp_path):
    write_cifar(tmp_path / "data" / "cifar100")
    options = ["split.budget=(100,100)", "split.val_size=0", "train_dataloader.batch_size=2", "model.backbone.depth=10"]
    command = [sys.executable, ROOT / "tools/benchmark.py", "--json", "--suites", "mixmatch", "--rounds", "1"]
    result = json.loads(
        subprocess.run([*command, "--cfg-options", *options], stdout=subprocess.PIPE, check=True).stdout
    )
    assert all(result["mixmatch"][key] > 0 for key in ("step_ms", "baseline_ms", "network_only_ms", "share_of_matmul"))
