"""Each loss against its definition, written out class by class."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

from hiermatch_mm.algorithms import Algorithm
from hiermatch_mm.algorithms.base import cross_entropy
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.models import HierarchicalCrossEntropy, LogitAdjusted, SoftTreeLabels
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, LabelTable
from tests.support.runs import load, toy_config

TREE = Hierarchy.from_paths("abc", ["AAx", "AAb", "ABz", "BCa", "BDy", "BDc", "BDk", "CEm"])
SHIPPED = ["FixMatch", "MixMatch", "FlexMatch", "FreeMatch", "SoftMatch", "SimMatch", "MeanTeacher", "SelfTraining"]
SHIPPED += ["Contrastive"]


def levels(seed):
    generator = torch.Generator().manual_seed(seed)
    return [(4 * torch.randn(5, size, generator=generator)).log_softmax(dim=1) for size in TREE.sizes]


def hierarchical(probs, paths, label):
    def under(path):
        return sum(prob for prob, other in zip(probs, paths, strict=True) if other[: len(path)] == path)

    steps = range(1, len(label) + 1)
    return -sum(math.exp(-0.4 * depth) * math.log(under(label[:depth]) / under(label[: depth - 1])) for depth in steps)


def soft(probs, paths, label):
    heights = np.array([sum(path[: at + 1] != label[: at + 1] for at in range(len(label))) for path in paths])
    target = np.exp(-3 * heights / len(label))
    return -target @ np.log(probs) / target.sum()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize(
    ("loss", "naive"), [(HierarchicalCrossEntropy(TREE, 0.4), hierarchical), (SoftTreeLabels(TREE, 3), soft)]
)
def test_the_losses_on_a_tree_follow_their_definitions(loss, naive, depth, seed):
    given = levels(seed)[-depth:]
    for costs, log_probs, paths in zip(loss.by_level(given), given, TREE.paths[-depth:], strict=True):
        expected = [[naive(probs, paths, label) for label in paths] for probs in log_probs.double().exp().numpy()]
        np.testing.assert_allclose(costs, expected, rtol=1e-4, atol=1e-5)


def test_logit_adjustment_is_the_cross_entropy_of_shifted_logits():
    loss, counts, log_probs = LogitAdjusted(TREE, 0.5), np.array([9, 1, 0, 4, 2, 2, 7, 3]), levels(0)[-1]
    loss.prepare(LabelTable.from_finest(TREE, np.repeat(np.arange(8), counts)).finest(1))
    labels, shifted = torch.tensor([0, 2, 7, 3, 3]), log_probs + 0.5 * torch.tensor(counts.clip(min=1) / 28).log()
    expected = torch.nn.functional.cross_entropy(shifted, labels, label_smoothing=0.1)
    assert float(loss([log_probs], labels[:, None], torch.full((5, 1), 0.2), 0.1)) == pytest.approx(float(expected))


@pytest.mark.parametrize("algorithm", [*SHIPPED, "Supervised"])
def test_every_algorithm_trains_on_the_configs_loss(algorithm, run):
    """With alpha this large every weight is 0, so the supervised loss must be too. A flat run has the tree as well."""
    settings = dict(type=algorithm, loss=dict(type="HierarchicalCrossEntropy", alpha=200))
    run(options={"model.algorithm": settings, "split.budget": (12,), "train_cfg.max_iters": 1}, validate=False)
    assert '"loss_sup": 0.0' in Path("run/history.jsonl").read_text()
    assert load("run/iter_1.pth")["meta"]["model"]["algorithm"]["loss"]["alpha"] == 200


@MODELS.register_module()
class WithItsOwnLoss(Algorithm):
    def forward(self, network, batch):
        return {"loss": cross_entropy(network(batch.labelled.views[0]), batch.labelled.labels, batch.labelled.weights)}


def test_a_loss_is_used_or_refused(run):
    with pytest.raises(HierMatchError, match=r"WithItsOwnLoss does not call self.label_loss"):
        run(options={"model.algorithm": dict(type="WithItsOwnLoss", loss=dict(type="SoftTreeLabels"))})
    with pytest.raises(HierMatchError, match=r"loss.bta'. Did you mean 'beta'"):
        toy_config({"model.algorithm.loss": dict(type="SoftTreeLabels", bta=1)})
