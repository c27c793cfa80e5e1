import math

import numpy as np
import pytest
import torch
from scipy.stats import binomtest

from hiermatch_mm.estimators.answers import Reader, Reading, Thresholds
from hiermatch_mm.estimators.calibration import Calibrator
from hiermatch_mm.estimators.calibration_set import CalibrationSet
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.margins import effective_size, margin, wilson
from tests.support.parts import tree

TREE = tree(3, 2, 4)
READER = Reader(Decoder(TREE), [np.ones(size) for size in TREE.sizes])


def calibrate(held_out, *arguments, **keywords):
    return Calibrator(held_out).thresholds(*arguments, **keywords)


def calibration_set(count, seed, skill=3.0):
    """From a model that is three times as sure as it should be."""
    rng = np.random.default_rng(seed)
    truth = TREE.lineages()[rng.integers(24, size=count)]
    logits = rng.normal(size=(count, 24)) + skill / 3 * (truth[:, None] == TREE.lineages()).sum(axis=2)
    return CalibrationSet.run(
        READER, None, torch.tensor(3 * logits).log_softmax(1), torch.tensor(truth), torch.arange(count)
    )


def test_the_threshold_is_the_lowest_that_passes_the_target_with_a_little_to_spare():
    held_out = calibration_set(300, 0, skill=2.4).weighted(np.random.default_rng(0).uniform(0.5, 2, 300))
    thresholds, caveat = calibrate(held_out, 0.9)
    values = held_out.reading.confidence.unique().tolist()
    bounds = [min(value for value in values if held_out.score(Thresholds(value))[0] >= goal) for goal in (90, 93)]
    assert caveat is None and bounds[0] < thresholds.confidence <= bounds[1]


def test_a_few_confident_misses_do_not_withhold_every_answer():
    held_out = calibration_set(100, 0, skill=3.5)
    for row in held_out.reading.confidence[:, 0].topk(25).indices[::8]:
        held_out.outcomes.view(100, 3, 2)[row, :, 1] = 0
        held_out.labels[row] = (held_out.reading.paths[row] + torch.tensor([1, 2, 8])) % torch.tensor(TREE.sizes)
    assert max(held_out.score(Thresholds(value))[0] for value in held_out.reading.confidence.unique()) < 95
    accuracy, (unanswered, *_) = calibration_set(5000, 1, skill=3.5).score(calibrate(held_out, 0.95)[0])
    assert accuracy > 93 and unanswered < 90


@pytest.mark.parametrize("target", [0.8, 0.9, 0.95])
def test_it_holds_on_new_images(target):
    accuracy, shares = calibration_set(20_000, 1).score(calibrate(calibration_set(3000, 0), target)[0])
    assert accuracy == pytest.approx(100 * target, abs=1.5) and sum(shares) == pytest.approx(100)


def test_the_limits_are_announced():
    thresholds, caveat = calibrate(calibration_set(39, 0), 0.95)
    assert thresholds.confidence >= 0.95 and "takes 40 held-out" in caveat and calibrate(None, 0.9)[1]
    assert calibrate(calibration_set(500, 0, skill=0), 0.9)[0].confidence == math.inf
    assert calibrate(calibration_set(500, 0, skill=30), 0.9, closed_set=True) == (Thresholds(0), None)


def test_asking_for_more_than_the_labels_can_show_is_no_less_strict():
    held_out = calibration_set(32, 0, skill=0)
    assert [calibrate(held_out, target)[0].confidence for target in (0.9, 0.95)] == [math.inf] * 2


@pytest.mark.parametrize(
    ("confidence", "reach", "similarity", "leads", "depth"),
    [
        ([1, 0.9, 0.8], 3, 1.0, [0, 0, 0], 3),
        ([1, 0.9, 0.6], 3, math.nan, [0, 0, 0], 2),  # a model that cannot tell novelty
        ([1, 1, 1], 1, 1.0, [0, 0, 0], 1),
        ([1, 1, 1], 3, 0.6, [0.5, 0.5, 0.5], 2),  # new, and near one genus
        ([1, 1, 1], 3, 0.6, [0.5, 0.1, 0.1], 1),
        ([1, 1, 1], 2, 0.6, [0.5, 0.5, 0.5], 1),  # a branch that ends early is a finest answer too
        ([1, 1, 1], 3, 0.3, [0.3, 0.3, 0.3], 0),  # from another world
    ],
)
def test_how_deep_an_answer_goes(confidence, reach, similarity, leads, depth):
    reading = Reading(*(torch.tensor([value]) for value in ([0, 0, 0], confidence, reach, similarity, leads)))
    assert Thresholds(0.7, familiar=0.8, lead=0.2, related=0.4).depths(reading).item() == depth


def test_the_interval_is_wilsons():
    expected = binomtest(41, 50).proportion_ci(method="wilson")
    assert wilson(0.82, 50, 1.959964) == pytest.approx((expected.low, expected.high))


def test_repeating_each_image_in_its_group_adds_nothing():
    right = np.arange(50) < 41
    assert effective_size(right.repeat(10), np.ones(500), np.arange(50).repeat(10)) == pytest.approx(49)


def test_the_margin_covers_the_truth_when_groups_differ():
    rng, groups, covered = np.random.default_rng(0), np.arange(40).repeat(10), 0
    for _ in range(400):
        right, weights = rng.random(400) < rng.beta(2, 0.5, 40)[groups], rng.uniform(0.2, 2, 40)[groups]
        covered += abs(100 * np.average(right, weights=weights) - 80) <= margin(right, weights, groups)
    assert 0.92 <= covered / 400 <= 0.995
