"""One label for a photo that several rows name."""

from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from hiermatch_mm.labels.account import Outcome, changed, left_out
from hiermatch_mm.labels.decisions import CORRECTED
from hiermatch_mm.labels.records import Cells, Problems, Records

_SHARED = changed("cut to what it shares with another label of its photo")
_NOTHING_SHARED = left_out("its photo has another label, with which it shares no level")
_REPLACED = left_out("replaced by a later answer")


class Entry(NamedTuple):
    """A row's class path and part, where it is, and how its label was read."""

    label: Cells
    part: str
    source: int
    number: int
    outcome: Outcome | None = None


def merge(
    image: str, entries: Sequence[Entry], sources: Sequence[Records], problems: Problems, shared: list[str]
) -> Entry:
    """Within a file, labels that disagree keep their common ancestor, and `shared` is told.

    Between files, a label may refine another. Only an answer to `suggest` or `label` may contradict one.
    """

    def place(entry: Entry) -> str:
        return sources[entry.source].place(entry.number, image)

    stated = [entry for entry in entries if entry.part]
    for other in [entry for entry in stated if entry.part != stated[0].part][:1]:
        problems.errors.append(
            f"{place(other)}: {image} is in {other.part} here and in {stated[0].part} at {place(stated[0])}, "
            "which would inflate the score."
        )
    by_file = []
    for _, rows in groupby(entries, lambda entry: entry.source):
        own = sorted(rows, key=lambda entry: -len(entry.label))
        if rivals := [entry for entry in own if not _refines(own[0].label, entry.label)]:
            rows_named = f" at {place(own[0])} and at {place(rivals[0])}" * bool(sources[own[0].source].unit)
            shared.append(image + rows_named)
        by_file.append(own[0]._replace(label=_common_ancestor([own[0], *rivals])))

    kept, *others = sorted(by_file, key=lambda entry: sources[entry.source].suggested)
    older = kept.label if not sources[kept.source].suggested else ()
    for entry in others:
        source, is_answer = sources[entry.source], sources[kept.source].suggested and kept.label != older
        decision = (source.decisions or {}).get(entry.number)
        if decision and decision.kind == CORRECTED and not (is_answer and _refines(kept.label, entry.label)):
            kept = entry
        elif not (_refines(kept.label, entry.label) or _refines(older, entry.label)):  # else it says nothing new
            if not (_refines(entry.label, kept.label) or source.suggested):
                here, there = (" > ".join(one.label) for one in (entry, kept))
                problems.errors.append(f"{place(entry)}: {image} is {here} here, but {there} at {place(kept)}.")
            kept = entry
        older = older if source.suggested else kept.label
    for entry in entries:
        if entry.outcome and not _refines(kept.label, entry.label):
            is_shared = any(own.source == entry.source and own.label == kept.label for own in by_file)
            sources[entry.source].outcomes[entry.outcome] -= 1
            sources[entry.source].outcomes[
                (_SHARED if kept.label else _NOTHING_SHARED) if is_shared else _REPLACED
            ] += 1
    return kept._replace(part=stated[0].part if stated else "")


def _common_ancestor(entries: Sequence[Entry]) -> Cells:
    levels = zip(*(entry.label for entry in entries), strict=False)
    return tuple(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def _refines(finer: Cells, coarser: Cells) -> bool:
    return finer[: len(coarser)] == coarser
