import numpy as np
import pytest
import torch
from torch.nn import functional as F

from hiermatch_mm.algorithms import Network, SelfTraining
from hiermatch_mm.datasets import HierarchicalSampler
from hiermatch_mm.models import MarginalHead
from hiermatch_mm.structures import LabelTable
from tests.support.batches import fixed_views, partly_labelled
from tests.support.parts import tree


def noted(probs, labels, **settings):
    algorithm = SelfTraining(labels.hierarchy, **settings)
    algorithm.prepare(labels)
    algorithm.probs[: len(probs)], algorithm.candidates[: len(probs)] = torch.tensor(probs).sort(descending=True)
    return algorithm


def test_a_class_that_is_predicted_too_often_gives_up_its_least_sure_images():
    probs = [[first, 1 - first] for first in (0.99, 0.9, 0.8, 0.75, 0.65, 0.6, 0.55, 0.3)]
    labels = LabelTable(tree(2), np.array([[-1]] * 9 + [[0], [1]]))
    assert noted(probs, labels, keep=1).choose().tolist() == [0] * 4 + [1] * 4 + [-1] * 3
    assert noted(probs, labels, keep=0.5).choose().tolist() == [0, 0, -1, -1, -1, -1, 1, 1, -1, -1, -1]


@pytest.mark.parametrize("seed", range(3))
def test_pseudo_labels_fit_coarse_labels_stay_fixed_and_give_torchs_loss(seed):
    torch.manual_seed(seed)
    data = partly_labelled(hierarchy := tree(2, 3), [40, 12, 9], seed)
    model, views = MarginalHead(5, hierarchy).double(), 3 * torch.randn(1, len(data), 5).double()
    algorithm, sampler = SelfTraining(hierarchy, 0.5, 0.5, 2, 0.1), HierarchicalSampler(data, 4, 4)
    algorithm.prepare(data.labels)
    for step in range(4):
        terms = algorithm(Network(model), fixed_views(data, sampler.plan(step), views, algorithm, 0.4))
        assert list(terms) == ["loss_sup"]
    targets, depths = algorithm.choose(), data.labels.depths
    assert (targets[depths == 2] == -1).all() and abs((targets[depths == 0] >= 0).sum() - 20) <= 3
    assert (targets[depths == 1] // 3).tolist() == data.labels.values[depths == 1, 0].tolist()

    for step in range(4, 8):
        model.classifier.weight.data += torch.randn(6, 5)
        plan = sampler.plan(step)
        loss = algorithm(Network(model), fixed_views(data, plan, views, algorithm, 0.5))["loss_unsup"]
        logits = model.classifier(views[0, plan.indices])
        expected = F.cross_entropy(logits, targets[plan.indices], ignore_index=-1, label_smoothing=0.1)
        assert loss.item() == pytest.approx(2 * expected.item())


def test_with_no_unlabelled_image_it_trains_on_the_labels():
    data = partly_labelled(hierarchy := tree(3), [0, 9])
    (algorithm := SelfTraining(hierarchy)).prepare(data.labels)
    batch = fixed_views(data, HierarchicalSampler(data, 4).plan(0), torch.randn(1, 9, 5), algorithm, 0.9)
    terms = algorithm(Network(MarginalHead(5, hierarchy)), batch)
    assert terms["loss_unsup"] == 0 and terms["loss_sup"] > 0
