"""Label Studio's JSON export."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.finding import either
from hiermatch_mm.labels.locate import SUFFIXES
from hiermatch_mm.labels.records import Cells, Record, Records


def read_label_studio(path: Path, tasks: list[Any]) -> Records:
    """Takes taxonomies, choices and the labels of regions. Predictions and skipped tasks are no labels."""
    rows: list[Record] = []
    for number, task in enumerate(tasks, start=1):
        try:
            image = _photo(task["data"])
            done = [annotation for annotation in task.get("annotations") or () if not annotation.get("was_cancelled")]
            labels = _labels([result for annotation in done for result in annotation["result"]])
        except (AttributeError, KeyError, TypeError) as error:
            cause = "it is not a task of Label Studio's. Export as JSON, not JSON-MIN"
            raise HierMatchError(f"{path}, task {number}: {cause}.") from error
        require(image, f"{path}, task {number}: its data has no image.")
        rows += [(number, image, label, "") for label in labels or [()]]
    require(rows, f"{path} has no tasks.")
    return Records(path, rows, None, unit="task", any_level=True)


def _photo(data: dict[str, Any]) -> str:
    texts = [value for value in data.values() if isinstance(value, str)]
    address = data.get("image") or next((text for text in texts if text.lower().endswith(tuple(SUFFIXES))), "")
    local = unquote(address.partition("?d=")[2])
    # An upload gets eight digits before its name.
    return either(local or address, re.sub(r"^[0-9a-f]{8}-", "", unquote(address.rpartition("/")[2])) * (not local))


def _labels(results: list[dict[str, Any]]) -> list[Cells]:
    """Choices beside a taxonomy are about something else, such as the photo's quality."""
    for wanted in ("taxonomy", "labels", "choices"):
        values = [result["value"][result["type"]] for result in results if result["type"].endswith(wanted)]
        if found := [label for value in values for label in value]:
            return [tuple(map(str, label)) if isinstance(label, list) else (str(label),) for label in found]
    return []
