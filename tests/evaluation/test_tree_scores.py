"""The metrics on a tree against their definitions on paths and sets."""

import math

import numpy as np
import pytest
import torch

from hiermatch_mm.evaluation.whole_tree import WholeTreeScores
from hiermatch_mm.structures import Hierarchy, LabelTable

TREE = Hierarchy.from_paths("abc", ["AAx", "AAb", "ABz", "BCa", "BDy", "BDc", "BDk", "BF", "C"])
PATHS = TREE.paths[-1]


def distance(one, other):
    return sum(one[: at + 1] != other[: at + 1] for at in range(3))


def nodes(path):
    real = path[:1] if path[0] == "C" else path[:2] if path[1] == "F" else path
    return {real[: at + 1] for at in range(len(real))}


def draw(seed, decoding="likeliest", depth=3):
    generator = torch.Generator().manual_seed(seed)
    truth = torch.randint(len(PATHS), (300,), generator=generator)
    labels = torch.tensor(LabelTable.from_finest(TREE, truth.numpy()).values)
    heads = [
        (2 * torch.eye(size)[column] + 1.5 * torch.randn(300, size, generator=generator)).log_softmax(dim=1)
        for size, column in zip(TREE.sizes, labels.T, strict=True)
    ]
    scores = WholeTreeScores(TREE, TREE.finest(depth), decoding)
    for part in (slice(0, 100), slice(100, 300)):
        scores.add(heads[-1][part], labels[part], [head[part] for head in heads[-depth:]])
    return scores.result(with_curve=True), heads, [PATHS[at] for at in truth]


@pytest.mark.parametrize("seed", range(2))
def test_f1_and_the_levels_own_heads(seed):
    found, heads, truth = draw(seed)
    own = [[paths[head[row].argmax()] for head, paths in zip(heads, TREE.paths, strict=True)] for row in range(300)]
    pairs = [(nodes(theirs[-1]), nodes(true)) for theirs, true in zip(own, truth, strict=True)]
    shared = sum(len(ours & true) for ours, true in pairs)
    precision, recall = (shared / sum(len(pair[side]) for pair in pairs) for side in range(2))
    assert found["hierarchical_f1"] == pytest.approx(200 * precision * recall / (precision + recall))
    right = [theirs == [true[:1], true[:2], true] for theirs, true in zip(own, truth, strict=True)]
    assert found["full_path"] == pytest.approx(100 * np.mean(right))
    hits = [theirs[0] == true[:1] for theirs, true in zip(own, truth, strict=True)]
    assert found["a/own_head"] == pytest.approx(100 * np.mean(hits))
    assert found["inconsistency"] == pytest.approx(100 * np.mean([a != c[:1] or b != c[:2] for a, b, c in own]))


@pytest.mark.parametrize("decoding", ["likeliest", "least_risk"])
def test_tree_distance_at_k(decoding):
    found, heads, truth = draw(0, decoding)
    table, probs = np.array([[distance(one, other) for one in PATHS] for other in PATHS]), heads[-1].exp().numpy()
    order = np.argsort(probs @ table if decoding == "least_risk" else -probs, axis=1)
    for k in (1, 5, 20):
        expected = np.mean(
            [distance(PATHS[at], true) for row, true in zip(order, truth, strict=True) for at in row[:k]]
        )
        assert found[f"tree_distance@{k}"] == pytest.approx(expected)
    assert found["top1"] == pytest.approx(100 * np.mean([PATHS[at] for at in order[:, 0]] == np.array(truth), 0)[-1])


def test_the_curve_and_its_area_against_every_threshold():
    found, heads, truth = draw(1)
    options = []
    for probs, true in zip(heads[-1].exp().numpy(), truth, strict=True):
        answers = [PATHS[probs.argmax()][:depth] for depth in range(4)]
        under = [[path[: len(answer)] == answer for path in PATHS] for answer in answers]
        options.append(
            [
                (probs[inside].sum() if answer else 2, 1 - math.log(sum(inside), 9), true[: len(answer)] == answer)
                for answer, inside in zip(answers, under, strict=True)
            ]
        )
    thresholds = [*sorted({option[0] for row in options for option in row[1:]}, reverse=True), 0]
    points = np.array([np.mean([[o for o in row if o[0] > t][-1][1:] for row in options], 0) for t in thresholds])
    area = np.diff(points[:, 0]) @ (points[1:, 1] + points[:-1, 1]) / 2
    assert found["correct_specific_area"] == pytest.approx(100 * area, abs=0.2)
    curve = found["correct_specific_curve"]
    assert [curve[axis][0] for axis in ("specificity", "correct")] == [0, 100]
    assert [curve[axis][-1] for axis in ("specificity", "correct")] == pytest.approx([100, found["top1"]], abs=0.01)


def test_a_flat_model_is_scored_on_the_whole_tree():
    flat, whole = draw(0, depth=1)[0], draw(0)[0]
    own = {"full_path": flat["top1"], "inconsistency": 0}
    del whole["a/own_head"], whole["b/own_head"]
    assert flat == whole | own and flat["tree_distance"] > 1.5


def test_a_flat_run_is_too_and_two_decodings_can_be_listed(run):
    metrics = [dict(type="HierarchicalAccuracy", curve=True)]
    metrics.append(dict(type="HierarchicalAccuracy", decoding="least_risk", prefix="least_risk"))
    options = {"split.budget": (12,), "dataset.noise": 400, "train_cfg.max_iters": 1, "test_evaluator": metrics}
    found = run(options=options)
    for part in ("val", "test"):
        missed, far = (100 - found[part][name] for name in ("top1", "level0/top1"))
        assert found[part]["tree_distance"] == pytest.approx(1 + far / missed) and far > 0
    assert "least_risk/tree_distance@5" in found["test"] and len(found["test"]["correct_specific_curve"]["correct"]) > 9
