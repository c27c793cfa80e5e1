"""What the grid measures in one case, and its two controls."""

import warnings
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import normalize

from hiermatch_mm.estimators.answers import Thresholds
from hiermatch_mm.estimators.assessment import fit_and_assess
from hiermatch_mm.estimators.calibration import Calibrator
from hiermatch_mm.estimators.fitted import FittedModel
from hiermatch_mm.evaluation import Decoder
from hiermatch_mm.evaluation.folds import Classify
from studies.draws import Figures, percent
from studies.situations import Case, Scored


def measure(case: Case) -> Figures:
    """Fit as `hiermatch fit` does. A figure that does not apply is left out."""
    labels = case.train.labels
    if not (labels.counts[0] or case.fitter.names):
        return {}
    result = fit_and_assess(case.fitter, case.train)
    figures, found = {"top-1": top1(result.head, case.scored)}, result.assessment
    if labels.counts[0]:
        alone = (
            replace(case.fitter, uses_unlabelled=False).fit(case.train)[0]
            if labels.counts[0] < len(labels)
            else result.head
        )
        figures |= {"labelled only": top1(alone, case.scored), "logistic": logistic_regression(case)}
        thresholds, caveat = Calibrator(found.calibration_set if found else None).thresholds(0.9)
        figures |= answers(result.model, thresholds, case.scored) | {"calibrated": 100.0 * (caveat is None)}
    if found and not found.no_score:
        figures["score error"] = found.scores["top1"] - figures["top-1"]
    return figures


def top1(classify: Classify, scored: Scored) -> float:
    paths = Decoder(scored.truth.hierarchy, top_down=True)(classify(scored.features))[0]
    return percent(paths[:, -1].numpy() == scored.truth.values[:, -1], scored.weights)


def answers(model: FittedModel, thresholds: Thresholds, scored: Scored) -> Figures:
    """Return the share of answers that are right, and of photos that get any answer, and a finest one."""
    reading = model.reader(scored.features, model.classify(scored.features))
    depths = thresholds.depths(reading).numpy()
    right = (reading.paths.numpy() == scored.truth.values)[np.arange(len(depths)), depths - 1]
    is_finest = depths == model.reader.lengths[reading.paths[:, -1]].numpy()
    figures = {"answered": percent(depths > 0, scored.weights), "finest": percent(is_finest, scored.weights)}
    return figures | ({"right": percent(right[depths > 0], scored.weights[depths > 0])} if depths.any() else {})


def logistic_regression(case: Case) -> float:
    """On the finest labels. The validation photos choose its penalty, and one view of the features or all of them."""
    labels, views = case.train.labels, list(case.fitter.views)
    features, classes = case.train.features[labels.labelled(-1)], labels.values[labels.labelled(-1), -1]

    def units(some: Tensor) -> np.ndarray:
        return torch.cat([normalize(view) for view in (some - features.mean(dim=0)).split(views, dim=1)], dim=1).numpy()

    train, val, scored = map(units, (features, case.val.features, case.scored.features))
    rivals = []
    for columns in [slice(None), *(slice(*ends) for ends in pairwise([0, *accumulate(views)]))]:
        model = LogisticRegression(warm_start=True)
        for inverse_penalty in (10, 100):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about classes with one label
                model.set_params(C=inverse_penalty).fit(train[:, columns], classes)
            pairs = ((val, case.val), (scored, case.scored))
            rivals.append(
                [percent(model.predict(x[:, columns]) == part.truth.values[:, -1], part.weights) for x, part in pairs]
            )
    return max(rivals, key=lambda rival: rival[0])[1]
