import json

import numpy as np
import pytest

from hiermatch_mm.datasets import LabelSplit, SplitSettings
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.structures import LabelTable
from tests.support.parts import Blobs, tree
from tests.support.runs import FIXTURES

CLASSES = np.random.default_rng(0).permutation(np.repeat(np.arange(100), 500))
LABELS = LabelTable.from_finest(tree(4, 5, 5), CLASSES)


def draw(budget, seed=0, val_size=5000):
    return LabelSplit.draw(LABELS, SplitSettings(budget, val_size), seed)


@pytest.mark.parametrize("budget", [(8000, 2000), (7000, 2000, 1000), (10000, 0, 0), (45000,), (250, 130)])
def test_parts_are_stratified_and_disjoint(budget):
    split = draw(budget)
    parts = [split.val, *split.labelled]
    assert [len(part) for part in parts] == [5000, *budget]
    assert len(np.unique(np.concatenate(parts))) == 5000 + sum(budget)
    for part in parts:
        per_class = np.bincount(CLASSES[part], minlength=100)
        assert per_class.max() - per_class.min() == (len(part) % 100 > 0)


def test_the_seed_decides_and_baselines_share_the_fine_labels():
    assert np.array_equal(draw((2500, 7500)).labelled[0], draw((2500, None, "-")).labelled[0])
    assert not np.array_equal(draw((2500,)).labelled[0], draw((2500,), seed=1).labelled[0])


def test_uneven_classes_give_a_share_rounded_up_and_keep_their_last_label():
    sizes = np.array([1, 2, 4, 5, 6, 11, 60])
    classes = np.repeat(np.arange(7), sizes)
    fifth = np.ceil(sizes / 5).astype(int)
    split = LabelSplit.draw(LabelTable.from_finest(tree(7), classes), SplitSettings((int(fifth.sum()),), 0.2), 0)
    assert np.bincount(classes[split.val]).tolist() == [0, *fifth[1:]]
    assert np.bincount(classes[split.labelled[0]]).tolist() == fifth.tolist()


@pytest.mark.parametrize(
    ("budget", "cause"),
    [
        ((40000, 5001), "needs 45,001 images, and 45,000 are left"),
        ((99, 1000), "each of the 100 classes"),
        ((100, 0, 0, 0), "it has 4 levels, and the dataset has 3"),
        ((100, None, 5), "Only the coarsest"),
        ((100, -1), "must be counts"),
        (("8k", "2k"), "must be counts"),
        ((), "must be counts"),
    ],
)
def test_an_impossible_budget_is_explained(budget, cause):
    with pytest.raises(HierMatchError, match=cause):
        draw(budget)


def test_too_many_validation_images():
    with pytest.raises(HierMatchError, match="only 49,900"):
        draw(None, val_size=50000)


@pytest.mark.parametrize(("budget", "counts"), [((12,), [12]), ((12, 0), [12, 12]), ((12, 20, 5), [37, 32, 12])])
def test_a_run_sees_only_its_budget_and_levels(budget, counts):
    data = Blobs((2, 2, 3)).load()
    seen = LabelSplit.choose(data, SplitSettings(budget, 24), 0).apply(data)
    assert seen.train.labels.counts == counts
    assert seen.val.labels.counts == [24] * len(budget)
    assert seen.test.hierarchy.sizes == (2, 4, 12)[-len(budget) :]
    assert sorted([*seen.train.indices, *seen.val.indices]) == list(range(240))
    truth = data.train.labels.values[seen.train.indices, -len(budget) :]
    assert ((seen.train.labels.values == truth) | (seen.train.labels.values == -1)).all()


def test_a_saved_split_is_the_same_split(tmp_path):
    split = draw((300, 0, 100))
    (tmp_path / "split.json").write_bytes(split.serialise())
    again = LabelSplit.load(tmp_path / "split.json", LABELS)
    assert all(map(np.array_equal, [split.val, *split.labelled], [again.val, *again.labelled]))


def test_version_1_still_opens():
    data = Blobs().load()
    seen = LabelSplit.load(FIXTURES / "split_v1.json", data.train.labels).apply(data)
    assert (seen.train.labels.counts, len(seen.val)) == ([36, 12], 18)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "newer"),
        ({"format": "other"}, "not a split file"),
        ({"size": 7}, "is for 7 images"),
        ({"val": [120]}, "120 is not an image number"),
        ({"val": [3, 3]}, "twice"),
        ({"val": 3}, "needs lists"),
    ],
)
def test_a_bad_split_file_is_explained(tmp_path, change, cause):
    content = json.loads((FIXTURES / "split_v1.json").read_text()) | change
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(HierMatchError, match=f"bad.json.*{cause}"):
        LabelSplit.load(tmp_path / "bad.json", Blobs().load().train.labels)


def from_file(**settings):
    data = Blobs().load()
    return LabelSplit.choose(data, SplitSettings(file=str(FIXTURES / "split_v1.json"), **settings), 5).apply(data).train


@pytest.mark.parametrize(("budget", "counts"), [((12,), [12]), ((12, 0), [12, 12]), ((12, 24), [36, 12])])
def test_a_baseline_takes_only_its_own_budget_from_a_saved_split(budget, counts):
    labels, whole = from_file(budget=budget, val_size=18).labels, from_file().labels
    assert labels.counts == counts and np.array_equal(labels.values[:, -1], whole.values[:, -1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(budget=(18,)), r"has the budget \(12, 24\), but split.budget is \(18,\)"),
        (dict(budget=(12, 24, 0)), "but split.budget"),
        (dict(val_size=0.5), "holds out 18 images, but split.val_size asks for 60"),
        (dict(seed=1), "split.seed cannot"),
    ],
)
def test_a_saved_split_that_contradicts_the_config_is_refused(settings, message):
    with pytest.raises(HierMatchError, match=message):
        from_file(**settings)
