"""Accuracy on real features. Each floor is about two points under the mean of these draws when it was set."""

from functools import cache

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from hiermatch_mm import HierarchicalClassifier
from hiermatch_mm.structures.sampling import spread_evenly
from tests.support.runs import FIXTURES


@cache
def load(name):
    with np.load(FIXTURES / f"features/{name}.npz") as file:
        return dict(file) | {"features": (file["codes"] * file["steps"] + file["centre"]).astype(np.float32)}


def accuracy(name, fine=2, coarse=8, padded=False, junk=None, unlabelled=True, classes_labelled=1.0, logistic=False):
    data, scores = load(name), []
    size, paths = data["training"], list(map(tuple, data["paths"].tolist()))
    listed = [at for at, path in enumerate(data["classes"].tolist()) if padded or tuple(path) in set(paths)]
    classes = np.unique(data["paths"][:size, -1], return_inverse=True)[1]
    for seed in range(2):
        ranks = spread_evenly(classes, np.random.default_rng(seed))[0]
        depths = np.select([ranks < fine, ranks < fine + coarse], [2, 1], 0) * (
            classes < classes_labelled * (classes.max() + 1)
        )
        rows = np.flatnonzero((depths == 2) if logistic else (depths > 0) | unlabelled)
        X, y = data["features"][rows], [paths[row][: depths[row]] for row in rows]
        if junk:
            X, y = np.concatenate([X, load(junk)["features"]]), y + [()] * len(load(junk)["features"])
        if logistic:
            model = LogisticRegression(max_iter=300).fit(X, [path[-1] for path in y])
            scores.append(model.score(data["features"][size:], data["paths"][size:, -1]))
        else:
            settings = dict(views=[128] * 3, names=[None, data["names"][listed], None])
            model = HierarchicalClassifier(data["classes"][listed], **settings).fit(X, y)
            scores.append(model.score(data["features"][size:], paths[size:]))
    return 100 * np.mean(scores)


as_drawn = cache(accuracy)


@pytest.mark.parametrize(("name", "floor"), [("fish", 81), ("groceries", 87)])
def test_it_keeps_its_accuracy_and_beats_its_controls(name, floor):
    assert as_drawn(name) > floor
    assert as_drawn(name) > max(accuracy(name, unlabelled=False) - 1, accuracy(name, logistic=True) + 5)


@pytest.mark.parametrize(("name", "other"), [("fish", "groceries"), ("groceries", "fish")])
@pytest.mark.parametrize(("padded", "junk"), [(True, False), (False, True), (True, True)])
def test_absent_classes_and_junk_cost_little(name, other, padded, junk):
    assert accuracy(name, padded=padded, junk=other if junk else None) > as_drawn(name) - (3 if padded and junk else 2)


def test_names_find_the_classes_that_the_labels_left_out():
    assert accuracy("groceries", 8, 0, classes_labelled=0.5) > 80
