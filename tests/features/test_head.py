import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as TheirRidge

from hiermatch_mm.features import head
from hiermatch_mm.features.head import RidgeHead
from hiermatch_mm.features.ridge import Ridge, leave_one_out
from hiermatch_mm.structures import LabelTable
from tests.support.encoders import Clusters
from tests.support.parts import tree


def test_ridge_and_its_leave_one_out_outputs_match_refits_by_scikit_learn():
    generator = torch.Generator().manual_seed(0)
    inputs, targets = torch.randn(12, 5, generator=generator), torch.randn(12, 3, generator=generator)
    ridge = Ridge(inputs, 0.3)
    found = leave_one_out(inputs @ ridge.solve(inputs.T @ targets), targets, ridge.leverage(inputs))
    for row in range(12):
        rest = np.arange(12) != row
        theirs = TheirRidge(0.3, fit_intercept=False).fit(inputs[rest], targets[rest])
        assert np.allclose(found[row], theirs.predict(inputs[row : row + 1])[0], atol=1e-4)


def test_each_source_helps():
    data = Clusters([40] * 20, spread=1.5)

    def accuracy(labels, rows=None, names=None):
        rows = np.arange(len(labels)) if rows is None else rows
        return data.accuracy(RidgeHead(data.spans, names).classifier(data.features[rows], labels.take(rows)))

    fine, both = data.labels(1), data.labels(1, 10)
    alone = accuracy(fine, fine.labelled(0))
    assert accuracy(both, both.labelled(0)) > alone + 0.1 and accuracy(fine) > alone + 0.1
    assert accuracy(fine, names=data.names) > accuracy(fine)


@pytest.mark.parametrize("seed", range(3))
def test_misleading_names_and_a_useless_encoder_do_no_harm(seed):
    data = Clusters([30] * 20, seed=seed)
    labels, generator = data.labels(2, 4), torch.Generator().manual_seed(seed)
    plain = data.accuracy(RidgeHead(data.spans).classifier(data.features, labels))
    fitted, evidence = RidgeHead(data.spans, data.names.roll(7, 0)).fit(data.features, labels)
    assert evidence.names < 0.01 and data.accuracy(fitted) == pytest.approx(plain, abs=0.01)

    noise = torch.randn(600, 48, generator=generator)
    for useless in (noise, data.sample()[torch.randperm(600, generator=generator)]):
        fitted, evidence = RidgeHead([slice(0, 48), slice(48, 96)]).fit(torch.cat([data.features, useless], 1), labels)
        assert evidence.encoders[1] < 0.01
        assert data.accuracy(fitted, torch.cat([data.new, useless.flip(0)], 1)) == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("sizes", [[300, 5, 150, 5, 10, 80, 5, 5], [500, 20], [200, 50, 20, 20]])
def test_even_labels_do_not_force_even_classes(sizes):
    data = Clusters(sizes, spread=0.9)
    assert data.accuracy(RidgeHead(data.spans).classifier(data.features, data.labels(3))) > 0.95


def test_names_alone_classify_and_absent_classes_stay_empty():
    data = Clusters([40, 0] * 10)
    fitted, evidence = RidgeHead(data.spans, data.names).fit(data.features, data.labels(0))
    assert data.accuracy(fitted) > 0.95 and evidence.names_seem_to_work
    wide = Clusters([40] * 10, length=400)
    assert (
        not RidgeHead(wide.spans, Clusters([1] * 10, 400, seed=1).names)
        .fit(wide.features, wide.labels(0))[1]
        .names_seem_to_work
    )


def test_it_leaves_its_inputs_and_the_random_state_alone_and_repeats():
    data = Clusters([10] * 4)
    before, state = data.features.clone(), torch.get_rng_state()
    first, second = (RidgeHead(data.spans, data.names).classifier(data.features, data.labels(1, 2)) for _ in range(2))
    assert torch.equal(first(data.new), second(data.new))
    assert torch.equal(before, data.features) and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("cells", [600 * 1500, 600 * 2400])
def test_more_classes_than_features_by_either_method(monkeypatch, cells):
    data = Clusters([4] * 600, length=64, spread=0.5)
    monkeypatch.setattr(head, "_MOST_CELLS", cells)
    assert data.accuracy(RidgeHead(data.spans).classifier(data.features, data.labels(1))) > 0.95


@pytest.mark.parametrize("most_images", [0, 100])
@pytest.mark.parametrize("seed", range(30))
def test_any_labels_give_probabilities(seed, most_images, monkeypatch):
    monkeypatch.setattr(head, "_MOST_IMAGES", most_images)
    rng = np.random.default_rng(seed)
    hierarchy, count = tree(*rng.integers(1, 4, size=rng.integers(1, 4)).tolist()), int(rng.integers(1, 9))
    labels = LabelTable.from_finest(hierarchy, rng.integers(hierarchy.sizes[-1], size=count))
    labels = labels.truncate(rng.integers(hierarchy.depth + 1, size=count))
    features = torch.tensor(rng.normal(size=(count, 6)) * rng.integers(2) + 1).float()  # or all images are the same
    names = torch.tensor(rng.normal(size=(hierarchy.sizes[-1], 6)) * rng.integers(2)).float()
    probs = RidgeHead([slice(0, 2), slice(2, 6)], names).classifier(features, labels)(torch.randn(5, 6)).exp()
    assert torch.allclose(probs.sum(dim=1), torch.ones(5))


@pytest.mark.parametrize("labelled", [[0, 30], range(40)])
def test_the_first_labels_do_not_spoil_what_the_names_give(labelled):
    data = Clusters([30] * 20, spread=1.5)
    head, truth = RidgeHead(data.spans, 0.1 * data.names), data.labels(30)  # real names' cosines differ this little
    none, few = (truth.truncate(2 * np.isin(np.arange(600), rows)) for rows in ([], labelled))
    before, after = (data.accuracy(head.classifier(data.features, labels)) for labels in (none, few))
    assert after > before - 0.02


def test_names_help_a_few_labels_with_no_other_images_and_give_way_to_many():
    data = Clusters([40] * 20, spread=1.5)
    for per_class in (1, 8):
        labels = data.labels(per_class)
        rows = labels.labelled(0)
        plain, named = (
            RidgeHead(data.spans, names).classifier(data.features[rows], labels.take(rows))
            for names in (None, data.names)
        )
        assert data.accuracy(named) > data.accuracy(plain) + 0.1 if per_class == 1 else named.names_weight == 0
