"""The scikit-learn estimator, as someone with embeddings uses it."""

import doctest
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hiermatch_mm import HierarchicalClassifier
from hiermatch_mm.estimators import classifier
from tests.support.encoders import Clusters

DATA = Clusters([20] * 6, spread=0.7)
X, NEW, LABELS = DATA.features.numpy(), DATA.new.numpy(), DATA.labels(2, 4)
Y, TRUTH = [LABELS.path(row) for row in range(120)], [DATA.hierarchy.paths[-1][at] for at in DATA.classes]


def test_it_predicts_paths_and_the_finest_classes_probabilities():
    model = HierarchicalClassifier().fit(X, Y)
    probs = model.predict_proba(NEW)
    assert model.predict(NEW).tolist() == TRUTH == model.classes_[probs.argmax(axis=1)].tolist()
    assert probs.shape == (120, 6) and np.allclose(probs.sum(axis=1), 1)
    assert model.score(NEW[:4], [TRUTH[0], TRUTH[0][:1], TRUTH[-1], ()]) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "form",
    [
        lambda y: list(map(list, y)),
        lambda y: [path or None for path in y],
        lambda y: np.array([(*path, "", "")[:2] for path in y]),
        pd.DataFrame,
        pd.Series,
        lambda y: pd.DataFrame(y).astype("string"),
    ],
)
def test_every_form_of_labels_gives_the_same(form):
    expected = HierarchicalClassifier().fit(X, Y).predict_proba(NEW)
    assert np.array_equal(HierarchicalClassifier().fit(X.astype(float), form(Y)).predict_proba(NEW), expected)


def test_bare_classes_numbers_and_short_branches_come_back_as_given():
    assert HierarchicalClassifier().fit(X, np.where(DATA.ranks < 3, DATA.classes, -1)).predict(NEW).tolist() == list(
        DATA.classes
    )
    paths = [("Blank",) if at == 0 else (at // 2, at) for at in DATA.classes.tolist()]
    assert HierarchicalClassifier().fit(X, paths).predict(NEW).tolist() == paths


def test_names_follow_the_order_of_their_classes():
    order = [3, 0, 5, 1, 4, 2]
    classes, names = [DATA.hierarchy.paths[-1][at] for at in order], DATA.names.numpy()[order]
    assert HierarchicalClassifier(classes, names=names).fit(X, [()] * 120).predict(NEW).tolist() == TRUTH


def test_it_works_with_scikit_learns_tools():
    pipeline = make_pipeline(StandardScaler(), HierarchicalClassifier(rounds=2))
    grid = {"hierarchicalclassifier__penalty": [0.5, 2]}
    search = GridSearchCV(pipeline, grid, cv=KFold(2, shuffle=True, random_state=0), error_score="raise").fit(X, Y)
    assert pickle.loads(pickle.dumps(search)).score(NEW, TRUTH) == 1
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_[-1]).predict(NEW)


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, Y[:-1], "120 rows, and y has 119"),
        ({}, [()] * 120, "no class"),
        ({}, [(None, "b"), *Y[1:]], r"y\[0\].*lacks a class above"),
        ({"classes": TRUTH[20:]}, Y, r"y\[0\].*not in `classes`"),
        ({"classes": TRUTH}, [()] * 120, "no `names`"),
        ({"views": [10, 10]}, Y, "48 columns"),
        ({"names": np.ones((6, 48))}, Y, "needs `classes`"),
        ({"classes": TRUTH[::20], "names": np.ones((6, 5))}, Y, r"shape \(6, 48\)"),
        ({"penalty": -1}, Y, "penalty must be above 0"),
    ],
)
def test_bad_input_is_a_value_error_that_names_the_cause(settings, y, message):
    with pytest.raises(ValueError, match=message):
        HierarchicalClassifier(**settings).fit(X, y)


def test_its_example_runs():
    assert doctest.testmod(classifier)[:2] == (0, 3)


def test_it_imports_no_mmengine():
    code = "import sys; from hiermatch_mm import HierarchicalClassifier; sys.exit('mmengine' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
