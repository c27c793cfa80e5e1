import numpy as np
import torch

from hiermatch_mm.evaluation.folds import out_of_fold
from tests.support.batches import partly_labelled
from tests.support.parts import tree


def test_each_label_is_scored_once_by_a_head_that_saw_all_but_its_fold():
    labels, fitted_on = partly_labelled(tree(2, 3), [7, 5, 11]).labels, []

    def fit(features, part):
        assert np.array_equal(part.values, labels.values[features.numpy()])
        fitted_on.append(features.tolist())
        return lambda features: torch.zeros(len(features), 6)

    folds = [rows.tolist() for rows, _ in out_of_fold(fit, torch.arange(23), labels, 3)]
    assert sorted(row for fold in folds for row in fold) == labels.labelled(0).tolist()
    assert [sorted(fold + rest) for fold, rest in zip(folds, fitted_on, strict=True)] == [list(range(23))] * 3
