"""One HTML page about a run, which needs no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from hiermatch_mm.artifacts.checkpoint import Checkpoint
from hiermatch_mm.artifacts.history import Entry
from hiermatch_mm.artifacts.metadata import Metadata
from hiermatch_mm.estimators.calibration import Calibrator
from hiermatch_mm.estimators.calibration_set import CalibrationSet
from hiermatch_mm.reports import plots
from hiermatch_mm.reports.classes import class_tree, confusions, weakest_classes
from hiermatch_mm.reports.evidence import describe_evidence
from hiermatch_mm.reports.mistakes import first_wrong
from hiermatch_mm.reports.summary import summarise


def render(
    title: str, checkpoint: Checkpoint, metrics: Mapping[str, Any], history: Sequence[Entry], mistakes: Sequence[Entry]
) -> bytes:
    meta = Metadata.of(checkpoint)
    hierarchy, levels, held_out = meta.hierarchy, meta.hierarchy.levels, meta.held_out
    calibration_set, calibrator = meta.calibration_set, Calibrator(meta.calibration_set)
    logged = [entry for entry in history if entry["kind"] == "train" and f"{levels[-1]}/pass_rate" in entry]
    pseudo_labelled = [level for level, count in zip(levels, meta.labelled, strict=True) if count < meta.images]

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["count"] = "{:,}".format
    page = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
        title=title,
        meta=meta,
        summary=summarise(meta, metrics.get("test")),
        weakest=weakest_classes(hierarchy, held_out, 10) if held_out else [],
        evidence=describe_evidence(meta) if meta.head else None,
        hierarchy=hierarchy,
        val=meta.scores,
        test=metrics.get("test"),
        cross_validated=held_out is not None and not meta.has_validation_images,
        curves=plots.learning_curves(history, levels),
        pseudo_labelled=pseudo_labelled if logged else [],
        none_passed=[
            level for level in pseudo_labelled if logged and not any(entry[f"{level}/pass_rate"] for entry in logged)
        ],
        pass_rates=plots.pass_rates(history, levels),
        confidence=plots.confidence_over_time(history, levels),
        tree=class_tree(hierarchy, meta.labels_per_class, held_out),
        confusions=confusions(hierarchy, held_out) if held_out else [],
        mistakes=[
            {**mistake, "taken_for": first_wrong(mistake["label"], mistake["predicted"])} for mistake in mistakes
        ],
        depth_plot=calibration_set
        and plots.accuracy_against_depth(calibration_set, calibrator.thresholds(0.9)[0], levels),
        targets=[_answers(calibrator, calibration_set, accuracy) for accuracy in (0.8, 0.9, 0.95)]
        if calibration_set
        else [],
    )
    return page.encode(errors="replace")  # a file's name need not be valid text


def _answers(calibrator: Calibrator, held_out: CalibrationSet, accuracy: float) -> dict[str, Any]:
    thresholds, caveat = calibrator.thresholds(accuracy)
    return {"accuracy": accuracy, "caveat": caveat, "shares": held_out.score(thresholds)[1]}
