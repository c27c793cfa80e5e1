"""The report's plots, as PNG data for a page."""

import base64
import io
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hiermatch_mm.artifacts.history import Entry
from hiermatch_mm.estimators.answers import Thresholds
from hiermatch_mm.estimators.calibration_set import CalibrationSet


def learning_curves(history: Sequence[Entry], levels: Sequence[str]) -> str | None:
    panels = [("train", "loss_sup", "Supervised loss"), ("train", "loss_unsup", "Unsupervised loss")]
    return _curves(history, levels, [*panels, ("val", "top1", "Validation top-1 (%)")])


def pass_rates(history: Sequence[Entry], levels: Sequence[str]) -> str | None:
    scored = [
        entry
        | {f"{level}/accuracy": found["accuracy"] for level, found in entry["levels"].items() if "accuracy" in found}
        for entry in history
        if entry["kind"] == "pseudo_labels"
    ]
    panels = [("train", "pass_rate", "Share that pass"), ("pseudo_labels", "accuracy", "Accuracy of those (%)")]
    return _curves([*history, *scored], levels, panels)


def confidence_over_time(history: Sequence[Entry], levels: Sequence[str]) -> str | None:
    """One histogram per level, at four steps from the first pseudo-labels to the last."""
    records = [entry for entry in history if entry["kind"] == "pseudo_labels"]
    records = [entry for entry in records if sum(entry["levels"][levels[-1]]["histogram"])]
    levels = [level for level in levels if any(sum(entry["levels"][level]["histogram"]) for entry in records)]
    if not levels:
        return None
    shown = [records[at] for at in sorted({0, len(records) // 3, 2 * len(records) // 3, len(records) - 1})]
    figure, grid = _figure(len(levels))
    for axes, level in zip(grid, levels, strict=True):
        for entry, colour in zip(shown[::-1], ("#08306b", "#2b7bba", "#89bedc", "#bbbbbb"), strict=False):
            counts = np.array(entry["levels"][level]["histogram"])
            edges = np.linspace(0, 1, len(counts) + 1)
            axes.stairs(
                counts / max(counts.sum(), 1), edges, color=colour, linewidth=1.6, label=f"step {entry['step']:,}"
            )
        axes.set_title(level, parse_math=False)
        axes.set(xlabel="confidence", xlim=(0, 1))
    grid[0].set_ylabel("share of unlabelled images")
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right center", frameon=False, reverse=True)
    return _encode(figure)


def accuracy_against_depth(held_out: CalibrationSet, others: Thresholds, levels: Sequence[str]) -> str | None:
    """Sweep the confidence that an answer needs, with the other thresholds as they are."""
    thresholds = np.concatenate([[0], np.linspace(0.05, 0.99, 48)])
    points = [held_out.score(replace(others, confidence=threshold)) for threshold in thresholds]
    points = [point for point in points if point[0] is not None]
    if not points:
        return None
    shares = np.array([share for _, share in points])
    figure, (curve, stack) = _figure(2)
    curve.plot(shares @ np.arange(len(levels) + 1) / 100, np.array([accuracy for accuracy, _ in points]), marker=".")
    curve.set(title="Accuracy of answers (%)", xlabel="mean depth of answer, in levels")
    colours = ["#dddddd", *(f"C{at}" for at in range(len(levels)))]
    areas = stack.stackplot(thresholds[: len(points)], shares.T[::-1], colors=colours[::-1])
    stack.set(title="Images answered at each level (%)", xlabel="confidence required", xlim=(0, 1), ylim=(0, 100))
    _legend(stack, areas[::-1], ["no answer", *levels], loc="lower left")
    return _encode(figure)


def _curves(history: Sequence[Entry], levels: Sequence[str], panels: Sequence[tuple[str, str, str]]) -> str | None:
    series = {
        title: {
            at: [(entry["step"], entry[key]) for entry in history if entry["kind"] == kind and key in entry]
            for at, key in enumerate(f"{level}/{name}" for level in levels)
        }
        for kind, name, title in panels
    }
    series = {title: lines for title, lines in series.items() if any(lines.values())}
    if not series:
        return None
    figure, grid = _figure(len(series))
    for axes, (title, lines) in zip(grid, series.items(), strict=True):
        for at, points in lines.items():
            axes.plot(*np.reshape(points, (-1, 2)).T, color=f"C{at}", marker="." if len(points) < 40 else "")
        axes.set(title=title, xlabel="step")
        axes.locator_params(axis="x", nbins=5, integer=True)
    _legend(grid[0], grid[0].lines, levels, frameon=False)
    return _encode(figure)


def _legend(axes: Axes, handles: Sequence[Artist], names: Sequence[str], **style: Any) -> None:
    for text in axes.legend(list(handles), list(names), **style).get_texts():
        text.set_parse_math(False)


def _figure(panels: int) -> tuple[Figure, list[Axes]]:
    rows = -(-panels // 3)
    figure = Figure(figsize=(10, 2.9 * rows), layout="constrained")
    grid = [figure.add_subplot(rows, min(max(panels, 2), 3), at + 1) for at in range(panels)]
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def _encode(figure: Figure) -> str:
    return base64.b64encode(as_png(figure)).decode()


def as_png(figure: Figure) -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a level's name in a script that the font lacks
        figure.savefig(content, format="png", dpi=130)
    return content.getvalue()
