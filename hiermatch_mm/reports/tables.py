"""Results as tables for a terminal."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_scores(parts: Mapping[str, Mapping[str, float]]) -> None:
    """Print one row per part (such as "val" or "test") and level."""
    table = Table("Split", "Level", box=box.SIMPLE_HEAD)
    for heading in ("Images", "Top-1", "Top-5", "Per class", "Tree distance"):
        table.add_column(heading, justify="right")
    for part, metrics in parts.items():
        levels = [key.removesuffix("/top1") for key in metrics if key.endswith("/top1")]
        for level in levels:
            scores = [f"{metrics[f'{level}/{name}']:.2f}" for name in ("top1", "top5", "mean_class")]
            distance = metrics.get("tree_distance") if level == levels[-1] else None
            images = f"{metrics[f'{level}/images']:,}"
            table.add_row(part, Text(level), images, *scores, "" if distance is None else f"{distance:.2f}")
    if table.rows:
        Console().print(table)
