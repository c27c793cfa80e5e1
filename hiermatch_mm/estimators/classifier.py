"""The head of `hiermatch fit`, as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor
from torch.nn.functional import normalize

from hiermatch_mm.errors import ArgumentError
from hiermatch_mm.estimators.head import HeadFitter, HeadSettings
from hiermatch_mm.estimators.paths import Path, as_paths, is_bare, label_table, rows_of
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import in_batches
from hiermatch_mm.structures import Provenance


class HierarchicalClassifier(ClassifierMixin, BaseEstimator):
    """Classifies embeddings, and learns from labels at any level of a class tree and from rows with none.

    The model is a mixture of classes with one shared covariance and learnt shares, fitted by EM (docs/method.md).

    Args:
        classes: The path of every finest class. By default, the tree is that of the labels.
        names: `[len(classes), width]`: the class names' embeddings, in the space of `X`. With several views, a list
            with such an array or None for each.
        views: The widths of the parts of `X`, if it joins several encoders. Each is weighed by the labels.
        components: How many principal components are kept, divided evenly among the views. None keeps the columns.
        penalty: What is added to the covariance's diagonal, as a multiple of its mean.
        concentration: What the cosines to the class means are multiplied by, to make logits.
        rounds: Of EM.
        unlabelled_weight: How much a row with no label counts, where one with a label counts 1. By default, held-out
            labels choose it.
        temperature: What the final log-likelihoods are divided by. By default, held-out labels choose it.
        random_state: Seeds the folds and the samples.

    Attributes:
        classes_: The finest classes' paths, in the order of `predict_proba`. They are bare classes if the labels were.
        view_shares_: Each view's share, which add up to 1.
        names_weight_: The weight of the names' zero-shot logits, or None.
        unlabelled_weight_: As given or chosen, and likewise `temperature_`.
        head_: The fitted model as a torch module, from features to log-probabilities.

    Example:
        >>> X = [[9, 0, 1], [8, 1, 0], [0, 9, 1], [1, 8, 0], [0, 1, 9], [1, 0, 8]]
        >>> y = [("cat", "lion"), ("cat",), ("cat", "lynx"), (), ("dog", "wolf"), ()]
        >>> HierarchicalClassifier().fit(X, y).predict([[1, 7, 1]]).tolist()
        [('cat', 'lynx')]
    """

    def __init__(
        self,
        classes: Any = None,
        *,
        names: Any = None,
        views: Sequence[int] | None = None,
        components: int | None = HeadSettings.components,
        penalty: float = HeadSettings.penalty,
        concentration: float = HeadSettings.concentration,
        rounds: int = HeadSettings.rounds,
        unlabelled_weight: float | None = None,
        temperature: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.classes, self.names, self.views, self.components = classes, names, views, components
        self.penalty, self.concentration, self.rounds = penalty, concentration, rounds
        self.unlabelled_weight, self.temperature, self.random_state = unlabelled_weight, temperature, random_state

    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> "HierarchicalClassifier":
        """Fit on `X` `[n, features]`.

        Args:
            y: A path for each row, from the top level down. It may be short or empty, or end in None, NaN, "" or -1.
                A table with a column for each level will do, and so will one bare class for each row.
            groups: Rows with the same value, such as the frames of one burst, are held out together.
        """
        settings = HeadSettings(**{part.name: getattr(self, part.name) for part in fields(HeadSettings)})
        X = validate_data(self, X, dtype=np.float32)
        views = list(self.views if self.views is not None else X.shape[1:])
        if sum(views) != X.shape[1] or min(views) < 1:
            raise ArgumentError(f"`views` is {views}, which does not divide the {X.shape[1]} columns of X.")
        paths, listed = _labels_for(X, y), None if self.classes is None else as_paths(self.classes, "classes")
        labels, finest = label_table(paths, listed)
        names = self._names_by_view(views, listed, finest)
        if not (labels.counts[0] or names):
            raise ArgumentError("No row has a label, and there are no `names` to go by.")
        provenance = Provenance.independent(len(X))
        if groups is not None:
            provenance = replace(provenance, groups=_group_numbers(groups, len(X)))

        seed = self.random_state
        seed = seed if isinstance(seed, int) else check_random_state(seed).randint(2**31 - 1)
        self.head_, found = HeadFitter(views, names, settings, seed).fit(Examples(_Rows(X), labels, provenance))
        self.view_shares_, self.names_weight_ = np.array(found.views), found.names
        self.unlabelled_weight_, self.temperature_ = found.unlabelled_weight, found.temperature
        self._paths = np.fromiter(finest, dtype=object)
        are_bare = labels.hierarchy.depth == 1 and all(map(is_bare, rows_of(y)))
        self.classes_ = np.array([path[0] for path in finest]) if are_bare else self._paths
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return `[n, len(classes_)]`."""
        rows = self._checked(X)
        log_probs = np.empty((len(rows), len(self.classes_)), dtype=np.float32)
        for some, features in in_batches(rows.__getitem__, np.arange(len(rows))):
            log_probs[some] = self.head_(features).numpy()
        return log_probs

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return `[n, len(classes_)]`. A coarser class's probability is the sum over its finest ones."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest finest class, as one of `classes_`."""
        likeliest = self._likeliest(X)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of the labelled rows whose prediction lies under their label."""
        likeliest = self._likeliest(X)
        paths = _labels_for(likeliest, y)
        if not any(paths):
            raise ArgumentError("No row has a label to be scored on.")
        right = [found[: len(path)] == path for found, path in zip(self._paths[likeliest], paths, strict=True)]
        weights = np.array(list(map(bool, paths))) * np.asarray(1 if sample_weight is None else sample_weight)
        return float(np.average(right, weights=weights))

    def _likeliest(self, X: Any) -> np.ndarray:
        rows = self._checked(X)
        batches = in_batches(rows.__getitem__, np.arange(len(rows)))
        return np.concatenate([self.head_(features).argmax(dim=1).numpy() for _, features in batches])

    def _checked(self, X: Any) -> "_Rows":
        check_is_fitted(self, "head_")
        return _Rows(validate_data(self, X, dtype=np.float32, reset=False))

    def _names_by_view(self, views: list[int], listed: list[Path] | None, finest: list[Path]) -> dict[str, Tensor]:
        """Put the names in the tree's order. Several views' are averaged."""
        if self.names is None:
            return {}
        if listed is None:
            raise ArgumentError("`names` needs `classes`, which says whose each row is.")
        is_list = self.views is not None and len(self.names) == len(views) and np.ndim(self.names[0]) != 1
        if len(views) > 1 and not is_list:
            raise ArgumentError(f"With {len(views)} views, `names` must be a list with an array or None for each.")
        given = {at: part for at, part in enumerate(self.names if is_list else [self.names]) if part is not None}
        places, names = {path: at for at, path in enumerate(listed)}, {}
        for view, part in given.items():
            vectors = check_array(part, dtype=np.float32, input_name="names")
            if vectors.shape != (len(listed), views[view]):
                raise ArgumentError(f"`names` must have the shape {(len(listed), views[view])}, not {vectors.shape}.")
            names[str(view)] = normalize(torch.from_numpy(vectors[[places[path] for path in finest]])) / len(given)
        return names


class _Rows:
    """An array as `Features`. It is not copied whole, and may be read-only or mapped from a file."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(self._array[indices])


def _labels_for(rows: np.ndarray, y: Any) -> list[Path]:
    if y is None:
        raise ArgumentError("HierarchicalClassifier requires y to be passed, but the target y is None.")
    paths = as_paths(y, "y")
    if len(paths) != len(rows):
        raise ArgumentError(
            f"X has {len(rows):,} rows, and y has {len(paths):,}. Give an unlabelled row an empty path."
        )
    return paths


def _group_numbers(groups: Any, count: int) -> np.ndarray:
    """A row whose group is missing is a group of its own."""
    paths, numbers = as_paths(groups, "groups"), dict[Any, int]()
    if len(paths) != count:
        raise ArgumentError(f"X has {count:,} rows, and `groups` has {len(paths):,}.")
    return np.array([numbers.setdefault(path or row, len(numbers)) for row, path in enumerate(paths)])
