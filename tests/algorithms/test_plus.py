"""The parts of HierMatch+, each against a naive version."""

import math

import pytest
import torch

from hiermatch_mm.algorithms import FixMatch, FreeMatch, SoftMatch
from hiermatch_mm.algorithms.running import RunningMean
from hiermatch_mm.datasets import HierarchicalSampler
from hiermatch_mm.models import MarginalHead, PerLevelHead, SplitHead
from hiermatch_mm.structures import Hierarchy, LabelTable
from tests.support.batches import fixed_views, partly_labelled
from tests.support.parts import tree

TREE = tree(2, 2, 3)
DATA = partly_labelled(TREE, [6, 2, 4, 3])
VIEWS = 3 * torch.randn(2, len(DATA), 9, generator=torch.Generator().manual_seed(0)).double()


@pytest.fixture(params=[MarginalHead, PerLevelHead, SplitHead])
def network(request):
    torch.manual_seed(0)
    return request.param(9, TREE).double()


def batch_for(algorithm, step=0, data=DATA):
    return fixed_views(data, HierarchicalSampler(data, 4, unlabelled_ratio=6).plan(step), VIEWS, algorithm)


def test_the_marginal_head_sums_over_descendants_with_exact_gradients():
    hierarchy = Hierarchy.from_paths("abc", ["xqa", "xqb", "xpz", "y", "wrc"])
    head, features = MarginalHead(4, hierarchy).double(), torch.randn(3, 4).double().requires_grad_()
    levels = head(features)
    for level, ancestors in zip(levels, hierarchy.lineages().T, strict=True):
        torch.testing.assert_close(level.exp(), levels[-1].exp() @ torch.eye(level.shape[1]).double()[ancestors])
    assert torch.autograd.gradcheck(lambda inputs: tuple(head(inputs)), features)


def test_the_marginal_head_is_stable_in_mixed_precision():
    head = MarginalHead(4, tree(2, 2))
    head.classifier.weight.data, head.classifier.bias.data = torch.eye(4), torch.zeros(4)
    logits = torch.tensor([[512.0, 0, -512, -512]], requires_grad=True)
    with torch.autocast("cpu"):
        coarse = head(logits)[0]
    assert coarse[0, 1].item() == pytest.approx(-1024 + math.log(2))
    coarse[0, 1].backward()
    assert logits.grad.tolist() == [[-1, 0, 0.5, 0.5]]


def test_the_marginal_head_grows_linearly_with_the_classes():
    head = MarginalHead(2, tree(200, 100))
    assert sum(value.numel() for value in (*head.parameters(), *head.buffers())) == 4 * 20_000


def test_the_per_level_head_trains_all_features_at_every_level():
    features = torch.randn(2, 6, requires_grad=True)
    for level in PerLevelHead(6, tree(2, 2))(features):
        assert torch.autograd.grad(level[:, 0].sum(), features)[0].ne(0).all()


@pytest.mark.parametrize("threshold", [0, 0.9, 0.97, 1])
def test_skipping_failed_rows_changes_no_loss_or_gradient(network, threshold):
    found, sizes = [], []
    network.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    for skip_failed in (False, True):
        algorithm = FixMatch(TREE, threshold, skip_failed=skip_failed)
        batch = batch_for(algorithm)
        terms = algorithm(network, batch)
        loss = (terms["loss_sup"] + terms["loss_unsup"]).sum()
        found.append((terms, torch.autograd.grad(loss, list(network.parameters()))))
    torch.testing.assert_close(*found)
    passed = int(((terms["pseudo_labels"].confidence >= threshold) & (batch.unlabelled.weights > 0)).any(dim=1).sum())
    assert passed <= sizes[-1] - len(batch.labelled) < passed + 8


def test_restricted_guesses_are_conditional_on_the_known_label(network):
    algorithm = FixMatch(TREE, restrict=True)
    rows = batch_for(algorithm).unlabelled
    for level, (found, free) in enumerate(zip(algorithm.labeller(network, rows), network(rows.views[0]), strict=True)):
        for probs, unrestricted, label in zip(found, free.exp(), rows.labels.tolist(), strict=True):
            known = [index for index in label[: level + 1] if index >= 0]
            kept = unrestricted * torch.tensor([path[: len(known)] == known for path in TREE.lineages(level).tolist()])
            torch.testing.assert_close(probs, kept / kept.sum())


def test_class_shares_follow_the_labels_of_every_level():
    labels = LabelTable(tree(2, 2), [[0, 0], [0, 1], [1, 2], [1, 2], *[[0, -1]] * 95])
    coarse, fine = labels.class_shares()
    assert coarse.tolist() == pytest.approx([0.975, 0.025])
    assert fine.tolist() == pytest.approx([0.975 / 2, 0.975 / 2, 0.025 * 2.5 / 3, 0.025 * 0.5 / 3])


def test_label_smoothing_is_torchs(network):
    algorithm = FixMatch(TREE, label_smoothing=0.2)
    rows, terms = batch_for(algorithm).labelled, algorithm(network, batch_for(algorithm))
    for level, log_probs in enumerate(network(rows.views[0])):
        losses = torch.nn.functional.cross_entropy(
            log_probs, rows.labels[:, level], ignore_index=-1, reduction="none", label_smoothing=0.2
        )
        assert terms["loss_sup"][level].item() == pytest.approx((losses @ rows.weights[:, level]).item())


def test_the_running_mean():
    mean = RunningMean(1, momentum=0.5)
    steps = [([2.0, 4.0], [0.5, 0.5]), ([100.0], [0.0]), ([10.0], [1.0])]
    found = [mean(torch.tensor(rows)[:, None], torch.tensor(weights)).item() for rows, weights in steps]
    assert found == pytest.approx([3, 3, (0.25 * 3 + 10) / 1.25])


@pytest.mark.parametrize("kind", [FixMatch, FreeMatch, SoftMatch])
def test_no_unlabelled_images_give_no_loss_and_finite_gradients(network, kind):
    algorithm = kind(TREE, restrict=True, align=True)
    terms = algorithm(network, batch_for(algorithm, data=partly_labelled(TREE, [0, 0, 0, 15])))
    assert all(value.eq(0).all() for name, value in terms.items() if name not in ("loss_sup", "pseudo_labels"))
    sum(value.sum() for name, value in terms.items() if name.startswith("loss")).backward()
    assert all(weight.grad.isfinite().all() for weight in network.parameters())
