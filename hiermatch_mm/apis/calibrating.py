"""Resetting a model's thresholds from labels of a new site."""

import warnings
from collections.abc import Sequence
from typing import Any

from hiermatch_mm.apis.evaluating import calibration_set_of, describe_answers, embed_readable, read_for, was_trained_on
from hiermatch_mm.apis.model import Model, ModelOrPath, path_of
from hiermatch_mm.artifacts.checkpoint import read_checkpoint
from hiermatch_mm.artifacts.metadata import Metadata
from hiermatch_mm.artifacts.migrations import upgrade
from hiermatch_mm.artifacts.model_folder import ModelFolder
from hiermatch_mm.artifacts.unfinished import claimed
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.estimators.calibration import Calibrator, labels_needed
from hiermatch_mm.estimators.calibration_set import CalibrationSet
from hiermatch_mm.evaluation.estimate import rows_to_score
from hiermatch_mm.labels import Labels
from hiermatch_mm.reports.page import render


def calibrate(
    model: ModelOrPath,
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
    folder, given = ModelFolder(path_of(model)), model
    require(folder.holds_model(), f"{folder.path} is not a model folder that `hiermatch fit` wrote.")
    with claimed(folder.path):
        model = Model(folder.path, device)
        require(
            model.reader.novelty_detector, f"{folder.path} is from an earlier release. Fit it again to calibrate it."
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Notice)  # about the thresholds that are replaced
            before = model.thresholds(accuracy)
        held_out, result = None, dict[str, Any]()
        if labels is not None:
            held_out = _read_site(model, labels, skip_bad_images, reading)
            needed = labels_needed(accuracy)
            require(
                len(held_out) >= needed,
                f"Calibrating for {100 * accuracy:g}% takes {needed:,} photos with a finest label that the model was "
                f"not trained on, and there are {len(held_out):,}. The model is unchanged.",
            )
            after, caveat = Calibrator(held_out).thresholds(accuracy)
            if caveat:
                warnings.warn(caveat, Notice, stacklevel=2)
            result["images"] = len(held_out)
            for name, thresholds in (("before", before), ("after", after)):
                result[name] = describe_answers(held_out, thresholds, model.levels, accuracy)
        views = model.embedder.views
        del model  # or the weights would be in memory twice
        checkpoint = upgrade(read_checkpoint(folder.weights), views)
        checkpoint.pop("site_calibration_set", None)
        checkpoint |= {"site_calibration_set": held_out.to_tensors()} if held_out else {}
        folder.update(checkpoint, render)
    if isinstance(given, Model):
        given.meta = Metadata.of(checkpoint)
        given.calibrator = Calibrator(given.meta.calibration_set)
    return result


def _read_site(
    model: Model, labels: Labels | Sequence[Labels], skip_bad_images: bool, reading: dict[str, Any]
) -> CalibrationSet:
    catalogue = read_for(model, labels, **reading)
    examples = embed_readable(model, catalogue.take(catalogue.labels.labelled(0)), skip_bad_images)[1]
    if (seen := was_trained_on(model, examples)).any():
        warnings.warn(f"{seen.sum():,} photos are left out, since the model was trained on them.", Notice, stacklevel=3)
    examples = examples.take((~seen).nonzero()[0])
    require(len(examples.labels), "There are no labelled photos that the model was not trained on.")
    held_out = calibration_set_of(model, examples.take(rows := rows_to_score(examples.labels, examples.provenance)))
    if coarse := len(rows) - len(held_out):
        advice = "If those are the hard ones, the answers will be right less often than asked."
        warnings.warn(f"{coarse:,} photos are left out, since their labels are coarse. {advice}", Notice, stacklevel=3)
    return held_out
