import numpy as np
import torch
from mmengine.config import Config

from hiermatch_mm.apis import cross_validation
from tests.support.batches import partly_labelled
from tests.support.parts import tree


def test_each_label_is_scored_once_by_a_head_that_saw_all_but_its_fold(monkeypatch):
    data, trained_on = partly_labelled(tree(2, 3), [7, 5, 11]), []

    def train_head(cfg, part):
        assert np.array_equal(part.labels.values, data.labels.values[part.indices])
        trained_on.append(part.indices.tolist())
        return lambda images: torch.zeros(len(images), 6)

    monkeypatch.setattr(cross_validation, "train_head", train_head)
    folds = [rows.tolist() for rows, _ in cross_validation.out_of_fold(Config(dict(randomness=dict(seed=0))), data, 3)]
    assert sorted(row for fold in folds for row in fold) == data.labels.labelled(0).tolist()
    assert [sorted(fold + rest) for fold, rest in zip(folds, trained_on, strict=True)] == [list(range(23))] * 3
