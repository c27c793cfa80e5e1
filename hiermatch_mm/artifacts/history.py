"""What a run logged, as one JSON object per line, across resumes."""

import json
from pathlib import Path
from typing import Any

Entry = dict[str, Any]


def append_entry(path: Path, kind: str, step: int, content: Entry) -> None:
    """`kind` is "start", "train", "val" or "pseudo_labels"."""
    with open(path, "a", encoding="utf-8") as file:
        # A start may follow a line that a kill cut short.
        file.write("\n" * (kind == "start") + json.dumps({"kind": kind, "step": step, **content}) + "\n")


def read_history(path: Path) -> list[Entry]:
    """Return the entries that led to the run's last step. Those that a resume went back on are dropped."""
    entries: dict[tuple[int, str], Entry] = {}
    for line in path.read_text(encoding="utf-8", errors="replace").splitlines() if path.exists() else ():
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        if entry["kind"] == "start":
            entries = {key: earlier for key, earlier in entries.items() if key[0] <= entry["step"]}
        else:
            entries[entry["step"], entry["kind"]] = entry
    return list(entries.values())
