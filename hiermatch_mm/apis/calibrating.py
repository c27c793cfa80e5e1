"""Resetting a model's thresholds from labels of a new site."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hiermatch_mm.apis.evaluating import describe_answers, embed_readable, read_for, trials_of, was_trained_on
from hiermatch_mm.apis.predictor import Predictor
from hiermatch_mm.artifacts.checkpoint import read_checkpoint
from hiermatch_mm.artifacts.model_folder import ModelFolder
from hiermatch_mm.artifacts.unfinished import claimed
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation import calibration
from hiermatch_mm.evaluation.estimate import rows_to_score
from hiermatch_mm.evaluation.trials import Trials
from hiermatch_mm.labels import Labels
from hiermatch_mm.reports.page import render


def calibrate(
    model: str | Path,
    labels: Labels | Sequence[Labels] | None,
    *,
    accuracy: float = 0.9,
    device: str | None = None,
    skip_bad_images: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Make a model folder's answers hold for photos like these. With None, go back to the fit's own thresholds.

    No weight changes, and any target accuracy can still be asked for. `reading` is as for `evaluate`.
    Returns the number of `images` used, and how the answers at `accuracy` do on them `before` and `after`.
    """
    folder = ModelFolder(model)
    require(folder.holds_model(), f"{model} is not a model folder that `hiermatch fit` wrote.")
    with claimed(folder.path):
        predictor = Predictor(folder.path, device)
        require(predictor.reader.familiarity, f"{model} is from an earlier release. Fit it again to calibrate it.")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Notice)  # about the thresholds that are replaced
            before = predictor.thresholds(accuracy)
        trials, result = None, dict[str, Any]()
        if labels is not None:
            trials = _site_trials(predictor, labels, skip_bad_images, reading)
            needed = calibration.trials_needed(accuracy)
            require(
                len(trials) >= needed,
                f"Calibrating for {100 * accuracy:g}% takes {needed:,} photos with a finest label that the model was "
                f"not trained on, and there are {len(trials):,}. The model is unchanged.",
            )
            after, caveat = calibration.calibrate(trials, accuracy)
            if caveat:
                warnings.warn(caveat, Notice, stacklevel=2)
            result["images"] = len(trials)
            for name, thresholds in (("before", before), ("after", after)):
                result[name] = describe_answers(trials, thresholds, predictor.levels, accuracy)
        del predictor  # or the weights would be in memory twice
        checkpoint = read_checkpoint(folder.weights)
        checkpoint.pop("site_trials", None)
        folder.update(checkpoint | ({"site_trials": trials.to_tensors()} if trials else {}), render)
    return result


def _site_trials(
    predictor: Predictor, labels: Labels | Sequence[Labels], skip_bad_images: bool, reading: dict[str, Any]
) -> Trials:
    catalogue = read_for(predictor, labels, **reading)
    examples = embed_readable(predictor, catalogue.take(catalogue.labels.labelled(0)), skip_bad_images)[1]
    if (seen := was_trained_on(predictor, examples)).any():
        warnings.warn(f"{seen.sum():,} photos are left out, since the model was trained on them.", Notice, stacklevel=3)
    examples = examples.take((~seen).nonzero()[0])
    require(len(examples.labels), "There are no labelled photos that the model was not trained on.")
    trials = trials_of(predictor, examples.take(rows := rows_to_score(examples.labels, examples.provenance)))
    if coarse := len(rows) - len(trials):
        advice = "If those are the hard ones, the answers will be right less often than asked."
        warnings.warn(f"{coarse:,} photos are left out, since their labels are coarse. {advice}", Notice, stacklevel=3)
    return trials
