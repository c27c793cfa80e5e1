"""Label Studio's JSON export."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.account import GUESSED
from hiermatch_mm.labels.finding import either
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.locate import SUFFIXES
from hiermatch_mm.labels.names.ranks import RANKS
from hiermatch_mm.labels.names.spelling import fold_heading
from hiermatch_mm.labels.records import Box, Cells, Record, Records

Answers = dict[str, list[tuple[Cells, Box | None]]]
"""One annotation's labels and their boxes, by the name of their control."""


def is_export(source: Source) -> bool:
    """Its shorter form is known too, so that a message can name it."""
    first = source.json[0] if isinstance(source.json, list) and source.json else None
    return isinstance(first, dict) and not first.keys().isdisjoint(("data", "annotation_id"))


def read_label_studio(source: Source) -> Records:
    """Takes taxonomies, choices and the labels of regions. Predictions and skipped tasks are no labels."""
    read: list[tuple[str, list[Answers]]] = []
    path, tasks, kinds = source.path, source.json, dict[str, str]()
    for number, task in enumerate(tasks, start=1):
        try:
            done = [annotation for annotation in task.get("annotations") or () if not annotation.get("was_cancelled")]
            read.append((_photo(task["data"]), [_answers(annotation["result"], kinds) for annotation in done]))
        except (AttributeError, KeyError, TypeError) as error:
            cause = "it is not a task of Label Studio's. Export as JSON, not JSON-MIN"
            raise HierMatchError(f"{path}, task {number}: {cause}.") from error
        require(read[-1][0], f"{path}, task {number}: its data has no image.")
    controls = _controls(path, kinds, source.reading.levels or ())
    names, rows = controls if len(controls) > 1 else None, list[Record]()
    records = Records(path, rows, names, unit="task", any_level=names is None)
    for number, (image, annotations) in enumerate(read, start=1):
        records.outcomes[GUESSED] += bool(tasks[number - 1].get("predictions")) and not annotations
        for answers in annotations or [{}]:
            for parts in product(*(answers.get(control) or [(("",), None)] for control in controls)):
                records.boxes |= {len(rows): box for _, box in parts if box}
                rows.append((number, image, sum((label for label, _ in parts), ()), ""))
    return records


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
            (tuple(map(str, label)) if isinstance(label, list) else (str(label),), _box(result["value"]))
            for label in result["value"][result["type"]]
        )
    return answers


def _box(value: dict[str, Any]) -> Box | None:
    """Its sides are in percent."""
    if not {"x", "y", "width", "height"} <= value.keys():
        return None
    return Box.of_size(value["x"] / 100, value["y"] / 100, value["width"] / 100, value["height"] / 100, True)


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
