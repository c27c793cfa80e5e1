"""What a model is good for, in a few plain sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

from hiermatch_mm.artifacts.checkpoint import Checkpoint
from hiermatch_mm.evaluation import Guesses
from hiermatch_mm.evaluation.calibration import calibrate
from hiermatch_mm.evaluation.trials import Trials
from hiermatch_mm.reports.classes import weakest_classes
from hiermatch_mm.structures import Hierarchy

_TARGET = 0.9
_SOURCES = {"coarse": "photos with only a coarser label", "unlabelled": "unlabelled photos"}


def summarise(checkpoint: Checkpoint, test: Mapping[str, float] | None) -> list[str]:
    """Return paragraphs on the score, the answers, what each kind of photo added, and the weakest classes."""
    meta, trials = checkpoint["meta"], Trials.from_checkpoint(checkpoint)
    hierarchy, notes = Hierarchy.from_dict(meta["hierarchy"]), meta.get("assessment", {})
    lines = [_score(meta, hierarchy, notes)]
    if test and (
        scored := [level for level in hierarchy.levels if f"{level}/top1" in test and hierarchy.sizes[-1] > 1]
    ):
        level = scored[-1]
        lines.append(
            f"On your {test[f'{level}/images']:,} test photos, {test[f'{level}/top1']:.1f}% get the right {level}."
        )
    if trials is not None or meta["labels"]["training"]["labelled"][0]:
        lines.append(_answers(trials, hierarchy.levels, "site_trials" in checkpoint))
    if gains := notes.get("gains"):
        lines.append(" ".join(_gain(_SOURCES[kind], **gains[kind]) for kind in _SOURCES if kind in gains))
    if (
        "top1" in meta.get("val", ())
        and "held_out" in checkpoint
        and (weak := weakest_classes(hierarchy, Guesses.from_tensors(checkpoint["held_out"]), 3))
    ):
        each = (f"{row.name} ({row.right} of {row.images} right, most often taken for {row.taken_for})" for row in weak)
        lines.append(f"Weakest classes: {'; '.join(each)}.")
    return lines


def answers_in_words(answers: Mapping[str, Any]) -> str:
    """Put what `evaluate` returns under "answers" into a sentence."""
    if not answers["images"]:
        return "no label goes deep enough to judge an answer."
    if answers["accuracy"] is None:
        return f"none of the {answers['images']:,} fully labelled photos gets an answer."
    shares = [answers["unanswered"], *answers["share_by_level"].values()]
    right = f"{answers['accuracy']:.1f}% of the answers for {answers['images']:,} fully labelled photos are right."
    return f"{right} It {_depths(shares, list(answers['share_by_level']))}."


def _score(meta: Mapping[str, Any], hierarchy: Hierarchy, notes: Mapping[str, Any]) -> str:
    val = meta.get("val")
    if not val:
        return (
            "No labels were held out, so the model's accuracy is unknown. That takes labels of the same class in "
            "several groups of photos."
        )
    sentences = [f"The labels cannot support a score: {notes['no_score']}."] if notes.get("no_score") else []
    sizes = dict(zip(hierarchy.levels, hierarchy.sizes, strict=True))
    if not (scored := [level for level in reversed(hierarchy.levels) if f"{level}/top1" in val and sizes[level] > 1]):
        return " ".join([*sentences, "The model's accuracy is unknown."])
    level, *above = scored
    margin = f", give or take {val[f'{level}/margin']:.1f} points" if f"{level}/margin" in val else ""
    sentences.append(f"On new photos like these, expect the right {level} for {val[f'{level}/top1']:.1f}%{margin}.")
    if above:
        coarser = [f"the {name} for {val[f'{name}/top1']:.1f}%" for name in above[:3]]
        sentences.append(f"It gets {_listed(coarser)}.")
    source = "validation photos" if "validation" in meta["labels"] else "labels, each held out with its group"
    sentences.append(f"That is from {val[f'{level}/images']:,} {source}.")
    if notes.get("suggested"):
        sentences.append("Suggested photos are among them and are harder than most, so it is probably too low.")
    if level != hierarchy.levels[-1] and not notes.get("no_score"):
        sentences.append(f"No held-out label goes further than the {level}, so nothing finer is scored.")
    return " ".join(sentences)


def _answers(trials: Trials | None, levels: Sequence[str], at_site: bool) -> str:
    thresholds, caveat = calibrate(trials, _TARGET)
    if caveat or trials is None:
        return str(caveat)
    where = f" on photos like the {len(trials):,} that it was calibrated on" if at_site else ""
    return f"Asked to be right {_TARGET:.0%} of the time{where}, it {_depths(trials.score(thresholds)[1], levels)}."


def _depths(shares: Sequence[float], levels: Sequence[str]) -> str:
    none, *by_level = shares
    given = [(level, share) for level, share in zip(levels, by_level, strict=True) if share >= 0.5][::-1]
    parts = [f"names the {level} for {share:.0f}% of photos" for level, share in given[:1]]
    parts += [f"stops at the {level} for {share:.0f}%" for level, share in given[1:]]
    return _listed(parts + [f"gives no answer for {none:.0f}%"] * (none >= 0.5))


def _gain(source: str, images: int, points: float, margin: float) -> str:
    if abs(points) <= margin:
        return f"The {images:,} {source} made no clear difference ({points:+.1f} points, give or take {margin:.1f})."
    verb = "added" if points > 0 else "cost"
    return f"The {images:,} {source} {verb} {abs(points):.1f} points, give or take {margin:.1f}."


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
