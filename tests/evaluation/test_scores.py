import numpy as np
import pytest
import torch

from hiermatch_mm.evaluation import Scores
from hiermatch_mm.structures import LabelTable
from tests.support.parts import tree


def test_a_hand_calculation():
    scores = Scores(tree(2, 2))
    answers = torch.eye(4)[[0, 0, 1, 3, 3]].clamp(min=0.01).log()
    scores.add(answers, torch.tensor([[0, 0], [0, 0], [0, 0], [0, 1], [1, -1]]))
    result = scores.result()
    assert (result["top1"], result["top5"], result["images"]) == (50, 100, 4)
    assert result["mean_class"] == pytest.approx(100 * (2 / 3 + 0) / 2)
    assert result["tree_distance"] == 1.5  # a sibling, and a class under the other parent
    assert (result["level0/top1"], result["level0/images"]) == (80, 5)


@pytest.mark.parametrize("branches", [(7, 2, 3), (1, 3), (1,)])
def test_against_a_loop(branches):
    hierarchy, rng = tree(*branches), np.random.default_rng(0)
    lineages = hierarchy.lineages()
    labels = LabelTable.from_finest(hierarchy, rng.integers(len(lineages), size=300))
    labels = labels.truncate(rng.integers(len(branches) + 1, size=300)).values
    probs = rng.dirichlet(np.ones(len(lineages)), 300)
    scores = Scores(hierarchy)
    for rows in np.array_split(np.arange(300), 4):
        scores.add(torch.tensor(probs[rows]).log(), torch.tensor(labels[rows]))

    for level, name in enumerate(hierarchy.levels):
        top1, top5 = [], []
        for row, truth in zip(probs, labels[:, level], strict=True):
            if truth >= 0:
                answer = lineages[row.argmax(), level]
                others = [other for other in np.argsort(-np.bincount(lineages[:, level], row)) if other != answer]
                top1.append(truth == answer)
                top5.append(truth in [answer, *others[:4]])
        assert scores.result()[f"{name}/top1"] == pytest.approx(100 * np.mean(top1))
        assert scores.result()[f"{name}/top5"] == pytest.approx(100 * np.mean(top5))
