"""Each loss against a version written a row at a time."""

import math

import pytest
import torch

from hiermatch_mm.algorithms import FixMatch, MixMatch, Supervised
from hiermatch_mm.datasets import HierarchicalSampler
from hiermatch_mm.models import SplitHead
from tests.support.batches import fixed_views, partly_labelled
from tests.support.parts import tree

TREE = tree(2, 2, 3)
DATA = partly_labelled(TREE, [6, 2, 4, 3])
LABELS = DATA.labels.values
VIEWS = 3 * torch.randn(2, len(DATA), 9, generator=torch.Generator().manual_seed(0)).double()


@pytest.fixture
def network():
    torch.manual_seed(0)
    return SplitHead(9, TREE).double()


def probs(network, view, level):
    return network(view[None])[level][0].exp().detach()


def supervised_loss(network, image, level):
    return -math.log(probs(network, VIEWS[0, image], level)[LABELS[image, level]])


def fixmatch_loss(network, image, level, threshold):
    weak, strong = (probs(network, view[image], level) for view in VIEWS)
    return -math.log(strong[weak.argmax()]) if weak.max() >= threshold else 0.0


def mean(values):
    return sum(values) / len(values)


def test_supervised_and_fixmatch_on_per_level_batches_are_algorithm_1(network):
    plan = HierarchicalSampler(DATA, 4, unlabelled_ratio=3, per_level=True).plan(0)
    algorithm = FixMatch(TREE, threshold=0.6, lambda_u=2)
    terms = algorithm(network, fixed_views(DATA, plan, VIEWS, algorithm))
    plain = Supervised(TREE)(network, fixed_views(DATA, plan, VIEWS, Supervised))
    for level in range(3):
        labelled, unlabelled = plan.indices[:12].reshape(3, 4)[level], plan.indices[12:].reshape(3, 12)[level]
        unsupervised = [fixmatch_loss(network, image, level, 0.6) for image in unlabelled]
        supervised = mean([supervised_loss(network, image, level) for image in labelled])
        assert terms["loss_sup"][level].item() == plain["loss_sup"][level].item() == pytest.approx(supervised)
        assert terms["loss_unsup"][level].item() == pytest.approx(2 * mean(unsupervised))
        assert terms["pass_rate"][level].item() == pytest.approx(mean([loss > 0 for loss in unsupervised]))
    assert 0 < terms["pass_rate"].mean() < 1


@pytest.mark.parametrize("per_level", [False, True])
def test_the_shared_batch_has_algorithm_1s_expected_loss(network, per_level):
    sampler = HierarchicalSampler(DATA, 7, unlabelled_ratio=2, per_level=per_level)
    algorithm = FixMatch(TREE, threshold=0.6)
    # 252 batches are whole passes over every pool, so their mean is the expectation itself.
    steps = [algorithm(network, fixed_views(DATA, sampler.plan(step), VIEWS, algorithm)) for step in range(252)]
    for level in range(3):
        supervised = mean([supervised_loss(network, image, level) for image in DATA.labels.labelled(level)])
        unsupervised = mean([fixmatch_loss(network, image, level, 0.6) for image in DATA.labels.unlabelled(level)])
        assert unsupervised > 0
        assert mean([terms["loss_sup"][level].item() for terms in steps]) == pytest.approx(supervised)
        assert mean([terms["loss_unsup"][level].item() for terms in steps]) == pytest.approx(unsupervised)


@pytest.mark.parametrize("per_level", [False, True])
def test_mixmatch(network, per_level):
    plan = HierarchicalSampler(DATA, 4, per_level=per_level).plan(1)
    algorithm = MixMatch(TREE, temperature=0.5, lambda_u=100, rampup=0.5)
    partners, shares = algorithm.draw_mix(fixed_views(DATA, plan, VIEWS, algorithm))
    terms = algorithm(network, fixed_views(DATA, plan, VIEWS, algorithm, progress=0.2))

    count = plan.num_labelled
    rows = [(row, 0) for row in range(len(plan.indices))] + [(row, 1) for row in range(count, len(plan.indices))]
    assert sorted(partners) == list(range(len(rows))) and (shares >= 0.5).all()
    assert len(set(shares)) == len(plan.groups)

    def target(row, level):
        image = plan.indices[row]
        if LABELS[image, level] >= 0:
            return torch.eye(TREE.sizes[level])[LABELS[image, level]].double()
        squared = mean([probs(network, view[image], level) for view in VIEWS]) ** 2
        return squared / squared.sum()

    for level in range(3):
        supervised = unsupervised = 0.0
        for (row, view), partner, share in zip(rows, partners, shares.tolist(), strict=True):
            other, other_view = rows[partner]
            if per_level:
                assert plan.weights[row].argmax() == plan.weights[other].argmax()
            mixed = share * VIEWS[view, plan.indices[row]] + (1 - share) * VIEWS[other_view, plan.indices[other]]
            wanted = share * target(row, level) + (1 - share) * target(other, level)
            found, weight = probs(network, mixed, level), float(plan.weights[row, level])
            if row < count:
                supervised -= weight * (wanted * found.log()).sum().item()
            else:
                unsupervised += weight / 2 * ((wanted - found) ** 2).mean().item()
        assert terms["loss_sup"][level].item() == pytest.approx(supervised)
        assert terms["loss_unsup"][level].item() == pytest.approx(100 * 0.4 * unsupervised)


@pytest.mark.parametrize("kind", [FixMatch, MixMatch])
def test_an_empty_pool_adds_no_loss(network, kind):
    data, algorithm = partly_labelled(TREE, [0, 0, 0, 15]), kind(TREE)
    terms = algorithm(network, fixed_views(data, HierarchicalSampler(data, 4).plan(0), VIEWS, algorithm, progress=1))
    assert terms["loss_unsup"].eq(0).all() and terms["loss_sup"].gt(0).all()
