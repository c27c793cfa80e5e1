"""What a model is good for, in a few plain sentences."""

from collections.abc import Mapping, Sequence
from typing import Any

from hiermatch_mm.artifacts.metadata import Metadata
from hiermatch_mm.estimators.calibration import Calibrator
from hiermatch_mm.reports.classes import weakest_classes

_TARGET = 0.9
_SOURCES = {"coarse": "photos with only a coarser label", "unlabelled": "unlabelled photos"}


def summarise(meta: Metadata, test: Mapping[str, float] | None) -> list[str]:
    """Return paragraphs on the score, the answers, what each kind of photo added, and the weakest classes."""
    hierarchy, lines = meta.hierarchy, [_score(meta)]
    tested = [level for level in hierarchy.levels if test and f"{level}/top1" in test and hierarchy.sizes[-1] > 1]
    if test and tested:
        images, top1 = (test[f"{tested[-1]}/{name}"] for name in ("images", "top1"))
        lines.append(f"On your {images:,} test photos, {top1:.1f}% get the right {tested[-1]}.")
    if meta.calibration_set is not None or meta.labelled[0]:
        lines.append(_answers(meta))
    if meta.doubtful:
        lines.append(
            f"Held-out labels that look wrong: {meta.doubtful:,}. The score counts them as they are, and the answers "
            "are calibrated without them. `hiermatch audit` lists the labels to check."
        )
    if meta.gains:
        is_dropped = bool(meta.head and not meta.head.uses_unlabelled)
        kinds = (kind for kind in _SOURCES if kind in meta.gains)
        lines.append(
            " ".join(_gain(_SOURCES[kind], meta.gains[kind], is_dropped and kind == "unlabelled") for kind in kinds)
        )
    if "top1" in (meta.scores or ()) and meta.held_out and (weak := weakest_classes(hierarchy, meta.held_out, 3)):
        each = (f"{row.name} ({row.right} of {row.images} right, most often taken for {row.taken_for})" for row in weak)
        lines.append(f"Weakest classes: {'; '.join(each)}.")
    return lines


def predictions_in_words(depths: Sequence[int], levels: Sequence[str], accuracy: float, novel: int) -> str:
    """Say how many photos were answered at each depth from 0, and what would help if most were not.

    `novel` is the number that are unlike every known class.
    """
    none, *by_level = depths
    parts = [f"the {level} for {count:,}" for level, count in zip(levels, by_level, strict=True) if count][::-1]
    sentence = f"Of {sum(depths):,} photos, it names {_listed(parts)}" if parts else "It answers for no photo"
    sentence += f", and gives no answer for {none:,}." if parts and none else "."
    if 2 * none <= sum(depths):
        return sentence
    advice = (
        f"To get more answers, ask for a lower --accuracy than {accuracy:g}, check the labels with `hiermatch audit`, "
    )
    advice += "or add those that `hiermatch suggest` picks."
    if 2 * novel > none:
        advice = f"{novel:,} are unlike every known class. If they are all of known classes, add --closed-set."
    return f"{sentence} The level columns still hold each photo's likeliest classes. {advice}"


def answers_in_words(answers: Mapping[str, Any]) -> str:
    """Put what `evaluate` returns under "answers" into a sentence."""
    if not answers["images"]:
        return "no label goes deep enough to judge an answer."
    if answers["accuracy"] is None:
        return f"none of the {answers['images']:,} fully labelled photos gets an answer."
    shares = [answers["unanswered"], *answers["share_by_level"].values()]
    right = f"{answers['accuracy']:.1f}% of the answers for {answers['images']:,} fully labelled photos are right."
    return f"{right} It {_depths(shares, list(answers['share_by_level']))}."


def _score(meta: Metadata) -> str:
    val, hierarchy = meta.scores, meta.hierarchy
    if not val:
        return (
            "No labels were held out, so the model's accuracy is unknown. That takes labels of the same class in "
            "several groups of photos."
        )
    sentences = [f"The labels cannot support a score: {meta.no_score}."] if meta.no_score else []
    sizes = dict(zip(hierarchy.levels, hierarchy.sizes, strict=True))
    if not (scored := [level for level in reversed(hierarchy.levels) if f"{level}/top1" in val and sizes[level] > 1]):
        return " ".join([*sentences, "The model's accuracy is unknown."])
    level, *above = scored
    margin = f", give or take {val[f'{level}/margin']:.1f} points" if f"{level}/margin" in val else ""
    sentences.append(f"On new photos like these, expect the right {level} for {val[f'{level}/top1']:.1f}%{margin}.")
    if above:
        coarser = [f"the {name} for {val[f'{name}/top1']:.1f}%" for name in above[:3]]
        sentences.append(f"It gets {_listed(coarser)}.")
    source = "validation photos" if meta.has_validation_images else "labels, each held out with its group"
    sentences.append(f"That is from {val[f'{level}/images']:,} {source}.")
    if meta.suggested:
        sentences.append("Suggested photos are among them and are harder than most, so it is probably too low.")
    if level != hierarchy.levels[-1] and not meta.no_score:
        sentences.append(f"No held-out label goes further than the {level}, so nothing finer is scored.")
    return " ".join(sentences)


def _answers(meta: Metadata) -> str:
    held_out, levels = meta.calibration_set, meta.hierarchy.levels
    thresholds, caveat = Calibrator(held_out).thresholds(_TARGET)
    if caveat or held_out is None:
        return str(caveat)
    where = f" on photos like the {len(held_out):,} that it was calibrated on" if meta.is_site_calibrated else ""
    return f"Asked to be right {_TARGET:.0%} of the time{where}, it {_depths(held_out.score(thresholds)[1], levels)}."


def _depths(shares: Sequence[float], levels: Sequence[str]) -> str:
    none, *by_level = shares
    given = [(level, share) for level, share in zip(levels, by_level, strict=True) if share >= 0.5][::-1]
    parts = [f"names the {level} for {share:.0f}% of photos" for level, share in given[:1]]
    parts += [f"stops at the {level} for {share:.0f}%" for level, share in given[1:]]
    return _listed(parts + [f"gives no answer for {none:.0f}%"] * (none >= 0.5))


def _gain(source: str, gain: Mapping[str, float], is_dropped: bool) -> str:
    images, points, margin = gain["images"], gain["points"], gain["margin"]
    if is_dropped:
        return f"The {images:,} {source} would cost {-points:.1f} points, so the model was fitted without them."
    if abs(points) <= margin:
        return f"The {images:,} {source} made no clear difference ({points:+.1f} points, give or take {margin:.1f})."
    verb = "added" if points > 0 else "cost"
    return f"The {images:,} {source} {verb} {abs(points):.1f} points, give or take {margin:.1f}."


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
