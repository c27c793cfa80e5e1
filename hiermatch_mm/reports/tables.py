"""Results as tables for a terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_NOT_LISTED = ("top1", "top5", "mean_class", "tree_distance", "margin", "own_head")


def print_scores(parts: Mapping[str, Mapping[str, Any]], with_others: bool = True) -> None:
    """Print one row per part (such as "val" or "test") and level, and then perhaps the numbers of other metrics."""
    table, others = Table("Split", "Level", box=box.SIMPLE_HEAD), []
    for heading in ("Images", "Top-1", "Top-5", "Per class", "Tree distance"):
        table.add_column(heading, justify="right")
    for part, metrics in parts.items():
        levels = [key.removesuffix("/mean_class") for key in metrics if key.endswith("/mean_class")]
        for level in levels:
            scores = [f"{metrics[f'{level}/{name}']:.2f}" for name in ("top1", "top5", "mean_class")]
            distance = metrics.get("tree_distance") if level == levels[-1] else None
            images = f"{metrics[f'{level}/images']:,}"
            table.add_row(part, Text(level), images, *scores, "" if distance is None else f"{distance:.2f}")
        for name, value in metrics.items():
            prefix, _, own = name.rpartition("/")
            is_left_out = levels and prefix in ("", *levels) and own in _NOT_LISTED
            if isinstance(value, float) and not is_left_out and not own.startswith("tree_distance@"):
                others.append(f"{part} {name}: {value:.2f}")
    if table.rows:
        Console().print(table)
    for line in others if with_others else ():
        print(line)


def print_seeds(summary: Mapping[str, Any]) -> None:
    """Print what `train_seeds` returns."""
    table = Table("Split", "Metric", box=box.SIMPLE_HEAD)
    for heading in ("Mean", "Deviation", *(f"Seed {seed}" for seed in summary["seeds"])):
        table.add_column(heading, justify="right")
    for part in ("val", "test"):
        for name, found in summary.get(part, {}).items():
            numbers = (found["mean"], found["std"], *found["values"])
            table.add_row(part, Text(name), *("" if value is None else f"{value:.2f}" for value in numbers))
    Console().print(table)
