"""One HTML page about a run, which needs no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from hiermatch_mm.artifacts.checkpoint import Checkpoint
from hiermatch_mm.artifacts.history import Entry
from hiermatch_mm.evaluation import Guesses
from hiermatch_mm.evaluation.calibration import calibrate
from hiermatch_mm.evaluation.trials import Trials
from hiermatch_mm.reports import plots
from hiermatch_mm.reports.classes import class_tree, confusions, weakest_classes
from hiermatch_mm.reports.evidence import describe_evidence
from hiermatch_mm.reports.summary import summarise
from hiermatch_mm.structures import Hierarchy


def render(
    title: str, checkpoint: Checkpoint, metrics: Mapping[str, Any], history: Sequence[Entry], mistakes: Sequence[Entry]
) -> bytes:
    meta = checkpoint["meta"]
    hierarchy = Hierarchy.from_dict(meta["hierarchy"])
    levels = hierarchy.levels
    held_out = Guesses.from_tensors(checkpoint["held_out"]) if "held_out" in checkpoint else None
    trials = Trials.from_checkpoint(checkpoint)
    logged = [entry for entry in history if entry["kind"] == "train" and f"{levels[-1]}/pass_rate" in entry]
    training = meta["labels"]["training"]
    guessed = [level for level, count in zip(levels, training["labelled"], strict=True) if count < training["images"]]

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["count"] = "{:,}".format
    page = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
        title=title,
        meta=meta,
        summary=summarise(checkpoint, metrics.get("test")),
        weakest=weakest_classes(hierarchy, held_out, 10) if held_out else [],
        evidence=describe_evidence(meta) if "evidence" in meta else None,
        hierarchy=hierarchy,
        training=training,
        val=meta.get("val"),
        test=metrics.get("test"),
        cross_validated=held_out is not None and "validation" not in meta["labels"],
        curves=plots.learning_curves(history, levels),
        guessed=guessed if logged else [],
        none_passed=[level for level in guessed if logged and not any(entry[f"{level}/pass_rate"] for entry in logged)],
        pass_rates=plots.pass_rates(history, levels),
        confidence=plots.confidence_over_time(history, levels),
        tree=class_tree(hierarchy, meta["labels_per_class"], held_out),
        confusions=confusions(hierarchy, held_out) if held_out else [],
        mistakes=mistakes,
        depth_plot=plots.accuracy_against_depth(trials, calibrate(trials, 0.9)[0], levels) if trials else None,
        targets=[_answers(trials, accuracy) for accuracy in (0.8, 0.9, 0.95)] if trials else [],
    )
    return page.encode(errors="replace")  # a file's name need not be valid text


def _answers(trials: Trials, accuracy: float) -> dict[str, Any]:
    thresholds, caveat = calibrate(trials, accuracy)
    return {"accuracy": accuracy, "caveat": caveat, "shares": trials.score(thresholds)[1]}
