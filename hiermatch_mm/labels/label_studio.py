"""Label Studio's JSON export."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.columns import RANKS
from hiermatch_mm.labels.finding import either
from hiermatch_mm.labels.locate import SUFFIXES
from hiermatch_mm.labels.names import fold_heading
from hiermatch_mm.labels.records import Cells, Record, Records

Answers = dict[str, list[Cells]]
"""One annotation's labels, by the name of their control."""


def read_label_studio(path: Path, tasks: list[Any], levels: Sequence[str] | None) -> Records:
    """Takes taxonomies, choices and the labels of regions. Predictions and skipped tasks are no labels."""
    read: list[tuple[str, list[Answers]]] = []
    kinds: dict[str, str] = {}
    for number, task in enumerate(tasks, start=1):
        try:
            done = [annotation for annotation in task.get("annotations") or () if not annotation.get("was_cancelled")]
            read.append((_photo(task["data"]), [_answers(annotation["result"], kinds) for annotation in done]))
        except (AttributeError, KeyError, TypeError) as error:
            cause = "it is not a task of Label Studio's. Export as JSON, not JSON-MIN"
            raise HierMatchError(f"{path}, task {number}: {cause}.") from error
        require(read[-1][0], f"{path}, task {number}: its data has no image.")
    controls = _controls(path, kinds, levels or ())
    rows: list[Record] = [
        (number, image, sum(parts, ()), "")
        for number, (image, annotations) in enumerate(read, start=1)
        for answers in annotations or [{}]
        for parts in product(*(answers.get(control) or [("",)] for control in controls))
    ]
    names = controls if len(controls) > 1 else None
    return Records(path, rows, names, unit="task", any_level=names is None)


def _photo(data: dict[str, Any]) -> str:
    texts = [value for value in data.values() if isinstance(value, str)]
    address = data.get("image") or next((text for text in texts if text.lower().endswith(tuple(SUFFIXES))), "")
    local = unquote(address.partition("?d=")[2])
    # An upload gets eight digits before its name.
    return either(local or address, re.sub(r"^[0-9a-f]{8}-", "", unquote(address.rpartition("/")[2])) * (not local))


def _answers(results: list[dict[str, Any]], kinds: dict[str, str]) -> Answers:
    """`kinds` gets the type of each control."""
    answers: Answers = {}
    for result in (result for result in results if result["type"].endswith(("taxonomy", "labels", "choices"))):
        control = str(result.get("from_name") or result["type"])
        kinds[control] = result["type"]
        answers.setdefault(control, []).extend(
            tuple(map(str, label)) if isinstance(label, list) else (str(label),)
            for label in result["value"][result["type"]]
        )
    return answers


def _controls(path: Path, kinds: dict[str, str], levels: Sequence[str]) -> list[str]:
    """Those that hold the labels, coarse to fine. Others are about something else, such as the photo's quality."""
    spelt = {fold_heading(control): control for control in kinds}
    named, ranks = ([spelt[key] for key in keys if key in spelt] for keys in (map(fold_heading, levels), RANKS))
    found = named or [control for control, kind in kinds.items() if kind == "taxonomy"] or ranks or list(kinds)
    require(
        len(found) < 2 or found in (named, ranks),
        f"{path} has several controls: {', '.join(found)}. Name those with the labels, coarse to fine, with --levels.",
    )
    return found
