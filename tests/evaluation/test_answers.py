import math

import numpy as np
import pytest
import torch

from hiermatch_mm.evaluation import Decoder, Guesses
from hiermatch_mm.evaluation.answers import calibrate, score_answers
from hiermatch_mm.evaluation.selection import choose_varied, need_for_label
from tests.support.parts import tree

TREE = tree(3, 2, 4)


def guesses(count, seed, skill=3.0):
    """From a model that is three times as sure as it should be."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(24, size=count)
    logits = rng.normal(size=(count, 24)) + skill / 3 * (TREE.lineages()[truth, None] == TREE.lineages()).sum(axis=2)
    return Guesses.decode(
        Decoder(TREE), torch.tensor(3 * logits).log_softmax(1), np.arange(count), TREE.lineages()[truth]
    )


def test_the_threshold_is_the_lowest_that_reaches_the_target():
    held_out = guesses(300, 0, skill=2.4)
    threshold, caveat = calibrate(held_out, 0.9)
    reaching = [value for value in np.unique(held_out.confidence) if score_answers(held_out, value)[0] >= 90]
    assert caveat is None and threshold == min(reaching)


@pytest.mark.parametrize("target", [0.8, 0.9, 0.95])
def test_it_holds_on_new_images(target):
    accuracy, shares = score_answers(guesses(20_000, 1), calibrate(guesses(3000, 0), target)[0])
    assert accuracy == pytest.approx(100 * target, abs=1.5) and sum(shares) == pytest.approx(100)


def test_the_limits_are_announced():
    assert calibrate(guesses(49, 0), 0.9)[0] == 0.9 and "takes 50 held-out" in calibrate(guesses(49, 0), 0.9)[1]
    assert calibrate(None, 0.9)[1]
    assert calibrate(guesses(500, 0, skill=0), 0.9)[0] == math.inf
    assert calibrate(guesses(500, 0, skill=30), 0.9) == (0, None)


def test_suggestions_cover_the_regions_without_labels():
    regions = torch.arange(6).repeat_interleave(30)
    noise = torch.randn(180, 6, generator=torch.Generator().manual_seed(0))
    features = torch.nn.functional.normalize(torch.eye(6)[regions] + 0.02 * noise)
    need = torch.where(regions == 5, 0.0, 1.0)
    assert sorted(regions[choose_varied(features, need, torch.eye(6)[:2], 3)].tolist()) == [2, 3, 4]
    assert len(set(choose_varied(features[:1].repeat(9, 1), need[:9], features[:0], 5))) == 5


@pytest.mark.parametrize("seed", range(3))
def test_each_suggestion_adds_the_most_cover(seed):
    torch.manual_seed(seed)
    points, need = torch.nn.functional.normalize(torch.randn(64, 5)), torch.rand(60)
    likeness = ((points[:60] @ points.T - 1) / 0.3).exp().fill_diagonal_(0)
    likeness.diagonal().copy_(likeness[:, :60].amax(dim=1))
    chosen = [60, 61, 62, 63]
    for _ in range(12):
        chosen.append(max(range(60), key=lambda row: likeness[:, [*chosen, row]].amax(dim=1) @ need))
    assert choose_varied(points[:60], need, points[60:], 12).tolist() == chosen[4:]


def test_need_comes_from_a_close_rival_and_from_classes_without_labels():
    probs = torch.tensor([[1, 0, 0], [0.5, 0.5, 0], [0.82, 0.18, 0], [0, 0, 1]])
    assert need_for_label(probs, torch.tensor([0.0, 0, 1])).tolist() == pytest.approx([0, 1, 0.6, 1])
    assert need_for_label(torch.ones(1, 1), torch.zeros(1)).tolist() == [0]
