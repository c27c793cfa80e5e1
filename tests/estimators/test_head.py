"""The head on features whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.neighbors import NearestCentroid

from hiermatch_mm.encoders import on_disk
from hiermatch_mm.estimators import head, mixture
from hiermatch_mm.estimators.head import HeadFitter
from hiermatch_mm.estimators.prior import prior_counts
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.structures import Hierarchy, LabelTable
from tests.support.encoders import Clusters
from tests.support.parts import tree


def test_each_source_helps():
    data = Clusters([40] * 20, spread=1.5)
    fine, both = data.labels(1), data.labels(1, 10)
    alone = data.accuracy(data.fit(fine, uses_unlabelled=False))
    assert data.accuracy(data.fit(both, uses_unlabelled=False)) > alone + 0.1
    assert data.accuracy(data.fit(fine, data.names)) > data.accuracy(data.fit(fine)) > alone + 0.1


@pytest.mark.parametrize("seed", range(3))
def test_it_beats_the_nearest_mean_where_photos_vary_in_common_ways(seed):
    data = Clusters([40] * 20, seed=seed)
    poses = torch.tensor(data.rng.normal(size=(3, 48))).float()
    data.features, data.new = (
        part + torch.tensor(data.rng.normal(size=(800, 3))).float() @ poses for part in (data.features, data.new)
    )
    fine = data.ranks < 5
    nearest = NearestCentroid().fit(data.features[fine], data.classes[fine]).score(data.new, data.classes)
    assert data.accuracy(data.fit(data.labels(5, 10))) > nearest + 0.1


def test_an_image_is_left_out_of_its_candidates_means():
    data, ones = Clusters([6] * 4, length=5), np.ones(24)
    labels, rng = data.labels(2), np.random.default_rng(0)
    model = mixture.Mixture(data.features.__getitem__, None, labels, torch.ones(4), ones, ones, ones < 0, 0.5, 3, rng)
    members = torch.rand(16, 4, generator=torch.Generator().manual_seed(0))
    sizes, sums = model._sizes + model._by_class(members), model._sums + model._sum(model._points, members)
    space = model._whiten(sizes, sums, torch.cov(data.features.T), 0.5)
    means = model._means(space, members)

    points, others = (data.features - space.centre) @ space.matrix, labels.unlabelled(-1)
    weights = torch.eye(4)[data.classes] * torch.tensor(data.ranks < 2)[:, None]
    weights[others] = torch.zeros(16, 4).scatter(1, model._candidates, members)
    for row, candidates, found in zip(others, model._candidates, model._left_out(space, means, members), strict=True):
        rest = weights * (torch.arange(24) != row)[:, None]
        squares = (rest.T @ points).square().sum(dim=1) - 0.7 * rest.square().T @ points.square().sum(dim=1)
        naive = 3 * (rest.T @ points) @ points[row] / (squares.clamp(min=0) + 0.01).sqrt()
        assert torch.allclose(found, naive[candidates], rtol=1e-3, atol=1e-3)


def test_unseen_classes_share_the_chance_of_a_new_class():
    labels = LabelTable.from_finest(tree(2, 50), np.array([0, 0, 0, 0, 0, 1, 1, 2]))
    prior = prior_counts(labels)  # with one label of eight alone, the odds are (1 + 1) to (7 + 1)
    assert prior[:3].tolist() == [1] * 3 and prior[3:].sum() / 3 == pytest.approx(2 / 8)
    assert prior_counts(labels, 0.5)[3:].sum() == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_misleading_names_and_a_useless_encoder_do_no_harm(seed):
    data = Clusters([30] * 20, seed=seed)
    labels, generator = data.labels(2, 4), torch.Generator().manual_seed(seed)
    plain = data.accuracy(data.fit(labels))
    fitted = data.fit(labels, data.names.roll(7, 0))
    assert fitted.names_weight < 0.01 and data.accuracy(fitted) == pytest.approx(plain, abs=0.01)

    noise = torch.randn(600, 48, generator=generator)
    for useless in (noise, data.sample()[torch.randperm(600, generator=generator)]):
        fitted, evidence = HeadFitter([48, 48]).fit(
            Examples.independent(torch.cat([data.features, useless], 1), labels)
        )
        assert evidence.views[1] < 0.01
        assert data.accuracy(fitted, torch.cat([data.new, useless.flip(0)], 1)) == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("sizes", [[300, 5, 150, 5, 10, 80, 5, 5], [500, 20], [200, 50, 20, 20]])
def test_even_labels_do_not_force_even_classes(sizes):
    data = Clusters(sizes, spread=0.9)
    assert data.accuracy(data.fit(data.labels(3))) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_it_beats_naming_a_dominant_class_though_the_labels_are_even(seed):
    data = Clusters([1800] + [40] * 5, spread=2.2, seed=seed)
    assert (
        data.accuracy(data.fit(data.labels(10))) > 0.9 > data.accuracy(data.fit(data.labels(10), uses_unlabelled=False))
    )


def test_held_out_labels_turn_down_unlabelled_images_that_mislead():
    """The unlabelled images are of other classes, each of which lies near a labelled one."""
    data = Clusters([200] * 20, length=12, spread=0.7)
    labels = data.labels(10)
    other = (
        data.features.numpy() * 0.3
        + data.centres[data.classes] * 0.4
        + data.rng.normal(size=(20, 12))[data.classes] * 0.6
    )
    misleading = torch.where(torch.tensor(labels.depths > 0)[:, None], data.features, torch.tensor(other).float())
    weights = [
        HeadFitter([12]).fit(Examples.independent(X, labels))[1].unlabelled_weight for X in (misleading, data.features)
    ]
    assert weights[0] == 0.05 < weights[1]


def test_names_alone_classify_and_absent_classes_stay_empty():
    data = Clusters([40, 0] * 10)
    assert data.accuracy(data.fit(data.labels(0), data.names)) > 0.95


@pytest.mark.parametrize("labelled", [[0, 30], range(40)])
def test_the_first_labels_do_not_spoil_what_the_names_give(labelled):
    data = Clusters([30] * 20, spread=1.5)
    none, few = (data.labels(30).truncate(2 * np.isin(np.arange(600), rows)) for rows in ([], labelled))
    before, after = (
        data.accuracy(data.fit(labels, 0.1 * data.names)) for labels in (none, few)
    )  # as real cosines differ
    assert after > before - 0.03


def test_it_leaves_its_inputs_and_the_random_state_alone_and_follows_its_seed():
    data = Clusters([30] * 4, spread=2.5)
    before, state = data.features.clone(), torch.get_rng_state()
    first, again, other = (data.fit(data.labels(6, 2), seed=seed)(data.new) for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(before, data.features) and torch.equal(state, torch.get_rng_state())


def test_more_classes_than_features():
    data = Clusters([4] * 600, length=64, spread=0.5)
    assert data.accuracy(data.fit(data.labels(1))) > 0.95


def test_nothing_jumps_where_a_large_collection_is_sampled_or_read_in_parts(monkeypatch):
    data = Clusters([100] * 10 + [30] * 10, spread=1.8)
    labels = data.labels(3, 10)
    whole = data.fit(labels)
    monkeypatch.setattr(mixture, "_CELLS", 1000)
    file = on_disk.FeatureFile(48)
    file.append(data.features.numpy())
    assert torch.allclose(
        HeadFitter([48]).fit(Examples.independent(file, labels))[0](data.new), whole(data.new), atol=0.01
    )
    monkeypatch.setattr(head, "_IN_MIXTURE", len(labels) - labels.counts[0] - 1)
    assert data.accuracy(data.fit(labels)) == pytest.approx(data.accuracy(whole), abs=0.01)


@pytest.mark.parametrize("seed", range(40))
def test_any_labels_give_probabilities(seed):
    rng = np.random.default_rng(seed)
    hierarchy, count = tree(*rng.integers(1, 4, size=rng.integers(1, 4)).tolist()), int(rng.integers(1, 9))
    labels = LabelTable.from_finest(hierarchy, rng.integers(hierarchy.sizes[-1], size=count))
    labels = labels.truncate(rng.integers(hierarchy.depth + 1, size=count))
    features = torch.tensor(rng.normal(size=(count, 6)) * rng.integers(2) + 1).float()  # or all images are the same
    names = {"1": torch.tensor(rng.normal(size=(hierarchy.sizes[-1], 4))).float()} if seed % 2 else {}
    fitter = replace(HeadFitter([2, 4], names), uses_unlabelled=seed % 3 > 0 or not labels.counts[0])
    probs = fitter.fit(Examples.independent(features, labels))[0](torch.randn(5, 6)).exp()
    assert torch.allclose(probs.sum(dim=1), torch.ones(5))


def test_components_follow_the_classes_that_are_likely_to_occur():
    def most(labelled, unlabelled, prior):
        hierarchy = Hierarchy.from_paths(["class"], [("a",)])
        return head._most_components(LabelTable.from_paths(hierarchy, [("a",)] * labelled + [()] * unlabelled), prior)

    four, padded = torch.ones(4), torch.cat([torch.ones(4), torch.full((1000,), 1e-6)])
    assert most(80, 1000, four) == 211 and most(80, 1000, padded) == 211  # 96 * sqrt(4) * (1 + 2 * 4 / 80)
    assert most(0, 1000, four) > 640
    assert most(4, 6, four) == 40
