import numpy as np
import pytest

from hiermatch_mm.evaluation.folds import as_taught, make_folds
from hiermatch_mm.structures import LabelTable
from tests.support.batches import partly_labelled
from tests.support.parts import tree


@pytest.mark.parametrize("seed", range(5))
def test_each_label_is_scored_once_by_a_head_that_saw_all_but_its_folds_groups(seed):
    labels = partly_labelled(tree(2, 3), [17, 15, 21]).labels
    groups = np.random.default_rng(seed).integers(25, size=len(labels))
    folds = make_folds(labels, groups, labels.labelled(0), 3, seed)
    assert sorted(row for _, hidden in folds for row in hidden) == labels.labelled(0).tolist()
    for kept, hidden in folds:
        assert kept.tolist() == np.flatnonzero(~np.isin(groups, groups[hidden])).tolist()


def test_classes_are_spread_evenly():
    classes = np.arange(6).repeat([2, 3, 5, 7, 10, 11])
    folds = make_folds(LabelTable.from_finest(tree(2, 3), classes), np.arange(38), np.arange(38), 5)
    counts = np.array([np.bincount(classes[hidden], minlength=6) for _, hidden in folds])
    assert np.ptp(counts, axis=0).max() == 1 and np.ptp(counts.sum(axis=1)) == 1


def test_a_label_counts_only_if_its_class_was_taught():
    held_out, taught = (LabelTable.from_finest(tree(2, 2), np.array(classes)) for classes in ([0, 1, 2, -1], [0]))
    assert as_taught(held_out, taught).depths.tolist() == [2, 0, 0, 0]
