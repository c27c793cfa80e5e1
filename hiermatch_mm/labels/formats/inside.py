"""The label files that a folder holds. It is read by those or refused, and is never taken for class folders."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from hiermatch_mm.errors import AmbiguousError, HierMatchError
from hiermatch_mm.labels.finding import either
from hiermatch_mm.labels.formats.decision_table import is_decision_table
from hiermatch_mm.labels.formats.exports import format_of
from hiermatch_mm.labels.formats.label_table import IMAGE_HEADINGS, open_table
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.formats.unusable import why_unusable
from hiermatch_mm.labels.names.spelling import fold_heading
from hiermatch_mm.labels.records import Records, part_named
from hiermatch_mm.labels.tables.profile import Column
from hiermatch_mm.labels.tables.table import OTHER_WORKBOOKS, read_table

_TABLES = (".csv", ".tsv", ".xlsx", ".jsonl")
_OURS = {"answer_level", "ask_about", "looks_like"}  # headings of `predict`, `suggest` and `audit`
_NAMED_AS_LABELS = re.compile("label|annotat|classes", re.IGNORECASE)
_SIDECARS = 3
_WAYS_OUT = {
    "To take the folders for classes": ["--folders", "classes"],
    "To take no label from the folder, if there are other labels or you will add them": ["--folders", "unlabelled"],
}


def label_files_in(folder: Source, has_signature: Callable[[Source], object]) -> list[Source]:
    """Several in one folder must each be for a split of its own."""
    found, unread = [], []
    for file in _candidates(folder):
        is_named = file.path.resolve() in folder.reading.named
        if _is_label_file(file, has_signature):
            if is_named or _says_classes(file, has_signature) or not folder.has_subfolders:
                found.append(file)
            else:
                doubt = f"{folder.path} holds {file.path}, which may be its labels. If it is, give it after the folder."
                raise AmbiguousError(doubt, _WAYS_OUT)
        elif not is_named and (cause := _why_unread(file, folder)):
            raise AmbiguousError(f"{folder.path} holds {file.path}, which {cause}.", _WAYS_OUT)
        elif not is_named and file.suffix in (*_TABLES[:3], *OTHER_WORKBOOKS):
            unread.append(str(file.path))
    if unread:
        listed = ", ".join(unread[:5]) + ", ..." * (len(unread) > 5)
        folder.reading.problems.notices.append(f"These tables in {folder.path} are not read: {listed}.")
    if not any(file.path.resolve() in folder.reading.named for file in found):
        for parent in {file.path.parent for file in found}:
            parts = [part_named(_words(file.path)) for file in found if file.path.parent == parent]
            if len(parts) > 1 and ("" in parts or len(set(parts)) < len(parts)):
                listed = ", ".join(str(file.path) for file in found if file.path.parent == parent)
                cause = f"{folder.path} holds several label files: {listed}. Give those that you mean after it."
                raise AmbiguousError(cause, _WAYS_OUT)
        return found
    return [file for file in found if file.path.resolve() in folder.reading.named]


def with_part(records: Records, folder: Source) -> Records:
    """The file's name or folder may be that of a split. Its photos may lie anywhere under the folder."""
    part = part_named([*folder.folders_of(os.path.abspath(records.path)), *_words(records.path)])
    rows, records.folder = records.rows, folder.path
    records.rows = ((number, either(*image.split("\n")), cells, own or part) for number, image, cells, own in rows)
    return records


def _words(path: Path) -> list[str]:
    return re.split(r"[\W_]+", path.stem)


def _candidates(folder: Source) -> list[Source]:
    """Of the files that are each about one photo, a few stand for all."""
    paths = []
    for suffix in (*_TABLES, *OTHER_WORKBOOKS, ".json", ".txt", ".xml", ".parquet"):
        files = [path for path in folder.files.get(suffix, ()) if "sample_submission" not in os.path.basename(path)]
        sidecars = dict.fromkeys(path for path in files if os.path.basename(path).split(".")[0] in folder.stems)
        paths += [*(path for path in files if path not in sidecars), *islice(sidecars, _SIDECARS)]
    top = os.path.abspath(folder.path)
    return [Source(folder.path / Path(path).relative_to(top), folder.reading) for path in sorted(paths)]


def _is_label_file(file: Source, has_signature: Callable[[Source], object]) -> bool:
    with suppress(HierMatchError, OSError):
        if file.suffix in (".json", ".txt") and has_signature(file):
            return True
        if file.suffix in (*_TABLES, ".txt"):
            return _may_hold_labels(open_table(file).header)
    return False


def _may_hold_labels(header: list[str]) -> bool:
    """A bare list does not, and our own tables count only if they are named."""
    return len(header) > 1 and not (is_decision_table(header) or _OURS.intersection(header))


def _says_classes(file: Source, has_signature: Callable[[Source], object]) -> bool:
    """A table of credits or of camera settings names photos too."""
    if has_signature(file) or _NAMED_AS_LABELS.search(file.path.stem):
        return True
    header = open_table(file).header
    headings = (heading for heading in header if fold_heading(heading) not in IMAGE_HEADINGS)
    names_classes = any(Column(0, heading, (), file.reading.speller).names_classes for heading in headings)
    return names_classes or bool(format_of(header, file.reading.image_path))


def _why_unread(file: Source, folder: Source) -> str | None:
    """Say why a file that does label these photos cannot be read as it is."""
    try:
        if file.suffix not in _TABLES[:3]:
            return why_unusable(file, labels_only=True)
        table = read_table(file.path, None, "headings")
    except OSError:
        return None
    except HierMatchError as error:
        return f"cannot be read ({error})" if _NAMED_AS_LABELS.search(file.path.stem) else None
    if not _may_hold_labels(table.header):
        return None
    rows = [cells for _, cells in islice(table.rows, 20)]
    for at, heading in enumerate(table.header):
        names = {os.path.basename(cells[at].strip()) for cells in rows if at < len(cells)}
        if len(names) == len(rows) > 1 and all(name.split(".")[0] in folder.stems for name in names):
            template = f"{{{heading}}}" + ("" if "." in min(names) else os.path.splitext(folder.images[0])[1])
            return f"names its photos in the column {heading}. To read it, add --image-path {template}"
    return None
