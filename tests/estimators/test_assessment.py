"""Scores and answers on features whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hiermatch_mm.active.label_issues import find_label_issues
from hiermatch_mm.estimators import assessment, fitted
from hiermatch_mm.estimators.assessment import fit_and_assess
from hiermatch_mm.estimators.calibration import Calibrator
from hiermatch_mm.estimators.head import HeadFitter, HeadSettings
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.structures import Hierarchy, LabelTable, Provenance
from tests.support.encoders import Clusters


def assessed(features, labels, **provenance):
    examples = Examples(features, labels, replace(Provenance.independent(len(labels)), **provenance))
    result = fit_and_assess(HeadFitter([features.shape[1]]), examples)
    return result.model, result.assessment


def answers(model, found, features, accuracy=0.9):
    reading = model.reader(features, model.classify(features))
    depths, paths = (
        Calibrator(found.calibration_set).thresholds(accuracy)[0].depths(reading),
        model.reader.decoder.hierarchy.paths[-1],
    )
    return [paths[at][:depth] for at, depth in zip(reading.paths[:, -1], depths, strict=True)], reading


def test_photos_in_runs_flatter_neither_the_score_nor_the_answers():
    data = Clusters([40] * 20, spread=1.7)
    features = data.features.repeat_interleave(4, dim=0)[np.tile(np.arange(160) < 40, 20)]
    features += 0.3 * torch.randn(features.shape, generator=torch.Generator().manual_seed(0))
    model, found = assessed(features, data.labels(40), groups=np.arange(800) // 4)
    real = 100 * data.accuracy(model.classify)
    assert assessed(features, data.labels(40))[1].scores["top1"] > real + 10
    assert -8 < found.scores["top1"] - real < 5 < found.scores["margin"] < 10
    truth = [data.hierarchy.paths[-1][at] for at in data.classes]
    right = [
        given == path[: len(given)]
        for given, path in zip(answers(model, found, data.new)[0], truth, strict=True)
        if given
    ]
    assert np.mean(right) > 0.87 and len(right) > 200


def test_copies_with_random_labels_score_as_chance():
    rng, rows = np.random.default_rng(0), np.arange(200).repeat(3)
    labels = LabelTable.from_finest(Clusters([1] * 4).hierarchy, rng.integers(4, size=200)[rows])
    scores = assessed(torch.tensor(rng.normal(size=(200, 300))).float()[rows], labels, groups=rows, contents=rows)[
        1
    ].scores
    assert scores["images"] == 200 and scores["top1"] == pytest.approx(25, abs=7)


def test_a_classs_only_label_is_never_a_miss():
    data = Clusters([30] * 20, spread=0.7)
    model, found = assessed(data.features, data.labels(1))
    assert "top1" not in found.scores and "only one" in found.no_score
    assert np.mean([len(given) == 2 for given in answers(model, found, data.new)[0]]) > 0.8
    rows = np.flatnonzero(data.ranks < np.where(data.classes < 14, 10, 1))
    examples = Examples(data.features[rows], data.labels(30).take(rows), Provenance.independent(len(rows)))
    scores = assessed(examples.features, examples.labels)[1].scores
    assert scores["images"] == 140 and scores["top1"] > 97
    doubts = find_label_issues(
        HeadFitter([data.features.shape[1]]).fixed(), examples.take(np.flatnonzero(data.classes[rows] % 2))
    )
    assert (doubts.score < 0).all()


def test_the_score_stands_for_ordinary_photos_not_for_the_labels():
    """Two classes cannot be told apart. They have half of the labels, and a tenth of the photos."""
    data = Clusters([900, 900, 100, 100], spread=0.5)
    data.centres[3] = data.centres[2]
    model, found = assessed(data.sample(), data.labels(50))
    assert found.scores["top1"] == pytest.approx(100 * data.accuracy(model.classify, data.sample()), abs=4)
    assert found.scores["mean_class"] < 82


def test_suggested_photos_do_not_pull_the_score_down():
    data = Clusters([150] * 10, spread=2.2)
    start, suggested = data.labels(12), np.zeros(1500, dtype=bool)
    classify = data.fit(start)
    suggested[np.argsort(classify(data.features).amax(dim=1).numpy() + 9 * start.depths)[:200]] = True
    labels = data.labels(150).truncate(np.where(suggested, 2, start.depths))
    model, found = assessed(data.features, labels, suggested=suggested)
    assert found.scores["images"] == 120 and not found.suggested
    assert abs(found.scores["top1"] - 100 * data.accuracy(model.classify)) < found.scores["margin"]
    assert found.scores["top1"] > assessed(data.features, labels)[1].scores["top1"] + 3


def test_what_each_kind_of_image_added_is_what_taking_it_away_costs():
    data = Clusters([60] * 20, spread=2.0)
    labels = data.labels(4, 20)
    gains = assessed(data.features, labels)[1].gains
    fine, coarse = (data.accuracy(data.fit(some, uses_unlabelled=False)) for some in (data.labels(4), labels))
    assert (gains["coarse"]["images"], gains["unlabelled"]["images"]) == (400, 720)
    assert (
        abs(gains["coarse"]["points"] - 100 * (coarse - fine)) < gains["coarse"]["margin"] < gains["coarse"]["points"]
    )


@pytest.mark.parametrize("among_unlabelled", [False, True])
def test_a_new_species_gets_its_genus_and_another_world_nothing(among_unlabelled):
    rng, paths = np.random.default_rng(0), [(f"g{at // 4}", f"s{at}") for at in range(24)]
    centres = rng.normal(size=(6, 96)).repeat(4, axis=0) + 0.7 * rng.normal(size=(24, 96))
    classes = np.arange(24).repeat(20)
    features, new = (torch.tensor(centres[classes] + 0.7 * rng.normal(size=(480, 96))).float() for _ in range(2))
    known = classes % 4 > 0
    tree = Hierarchy.from_paths(["genus", "species"], [path for at, path in enumerate(paths) if at % 4])
    labels = LabelTable.from_paths(tree, [paths[at] if at % 4 and row % 2 else () for row, at in enumerate(classes)])
    rows = np.flatnonzero(known | among_unlabelled)
    model, found = assessed(features[rows], labels.take(rows))
    given = answers(model, found, new)[0]
    as_wanted = np.array([answer == paths[at][: 1 + bool(at % 4)] for answer, at in zip(given, classes, strict=True)])
    assert as_wanted[known].mean() > 0.9 and as_wanted[~known].mean() > 0.85
    assert not any(answers(model, found, torch.tensor(rng.normal(size=(200, 96))).float())[0])


@pytest.mark.parametrize(("own_labels", "plain_is_fiber"), [(1, False), (15, False), (15, True)])
def test_an_only_child_is_named_only_on_evidence_for_it(own_labels, plain_is_fiber):
    data = Clusters([60] * 6, spread=0.6)
    data.centres[1] = data.centres[0] + (0 if plain_is_fiber else 0.7) * data.centres[1]
    paths = [("detritus", "fiber"), ("detritus",), *((f"p{at // 2}", f"c{at}") for at in range(2, 6))]
    given = [
        paths[at] if rank < (40 if at else own_labels) else ()
        for at, rank in zip(data.classes, data.ranks, strict=True)
    ]
    model, found = assessed(data.sample(), LabelTable.from_paths(Hierarchy.from_paths(["kind", "sort"], paths), given))
    named, reading = answers(model, found, data.sample())
    assert named[:60].count(paths[0]) > (54 if own_labels > 1 else 20)
    assert named[60:120].count(paths[0 if plain_is_fiber else 1]) > 54
    assert plain_is_fiber or reading.confidence[60:120, 1].median() <= 0.5


@pytest.mark.parametrize("classes", [2, 4])
def test_a_model_of_few_classes_knows_others_too(classes):
    data = Clusters([40] * 20, spread=0.7)
    rows, tree = data.classes < classes, Clusters([1] * classes).hierarchy
    model, found = assessed(data.features[rows], LabelTable.from_finest(tree, data.classes[rows]))
    named = np.array([len(given) == 2 for given in answers(model, found, data.new)[0]])
    assert named[rows].mean() > 0.85 and named[~rows].mean() < 0.05


def test_classes_with_only_suggested_labels_are_scored_on_those():
    data = Clusters([30] * 4, spread=0.7)
    found = assessed(data.features, data.labels(30), suggested=data.classes > 0)[1]
    assert found.scores["images"] == 120 and found.suggested


def test_an_audit_trusts_clean_labels_of_many_classes():
    data = Clusters([10] * 1000, length=64, spread=0.3)
    examples = Examples(data.features, data.labels(10), Provenance.independent(10_000))
    assert np.mean(find_label_issues(HeadFitter([data.features.shape[1]]).fixed(), examples).score > 0) < 0.01


def test_one_fold_and_a_sample_of_pseudo_labels_score_as_new_photos_do(monkeypatch):
    monkeypatch.setattr(assessment, "_ENOUGH", 100)
    monkeypatch.setattr(fitted, "_PSEUDO_LABELLED", 400)
    data = Clusters([300] * 4 + [100] * 16, spread=2.2)
    model, found = assessed(data.features, data.labels(80))
    assert found.scores["images"] == 320
    assert abs(found.scores["top1"] - 100 * data.accuracy(model.classify)) < found.scores["margin"]
    sizes = model.class_sizes(Examples.independent(data.features, data.labels(80)), 0)
    assert sizes.sum() == pytest.approx(2800, rel=0.1) and sizes[:4].min() > 1.5 * sizes[4:].max()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("wrong", [4, 12])
def test_a_few_wrong_labels_are_counted_and_do_not_withhold_the_answers(wrong, seed):
    data = Clusters([30] * 20, spread=1.1, seed=seed)
    classes = np.where(data.ranks < 6, data.classes, -1)
    clean = assessed(data.features, LabelTable.from_finest(data.hierarchy, classes))
    rows = data.rng.permutation(np.flatnonzero(classes >= 0))[:wrong]
    classes[rows] = (classes[rows] + 7) % 20
    noisy = assessed(data.features, LabelTable.from_finest(data.hierarchy, classes))
    named = [sum(len(given) == 2 for given in answers(*fit, data.new, 0.95)[0]) for fit in (clean, noisy)]
    assert named[1] > 0.85 * named[0] > 300
    assert clean[1].doubtful == 0 and wrong / 2 <= noisy[1].doubtful <= wrong + 1


def test_unlabelled_images_that_clearly_lower_the_score_are_left_out():
    data = Clusters([200] * 20, length=12, spread=0.6)
    labels = data.labels(20)
    between = data.centres[data.classes] * 0.6 + data.centres[(data.classes + 1) % 20] * 0.55
    features = torch.where(torch.tensor(labels.depths > 0)[:, None], data.features, torch.tensor(between).float())
    fitter = HeadFitter([12], settings=HeadSettings(unlabelled_weight=50))
    result = fit_and_assess(fitter, examples := Examples.independent(features, labels))
    assert result.assessment.gains["unlabelled"]["points"] < 0 and not result.evidence.uses_unlabelled
    assert data.accuracy(result.head) > data.accuracy(fitter.fit(examples)[0]) + 0.03


def test_junk_photos_do_not_weigh_on_the_score():
    data = Clusters([40] * 20, length=400, spread=0.7)
    labels, junk = data.labels(6), Clusters([400] * 2, length=400, spread=0.3, seed=1).features
    both = LabelTable(data.hierarchy, np.pad(labels.values, ((0, 800), (0, 0)), constant_values=-1))
    features = torch.cat([data.features, junk])
    sizes = assessed(features, both)[0].class_sizes(Examples.independent(features, both), 0)
    assert sizes.max() < 2 * np.median(sizes)
