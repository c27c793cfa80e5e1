"""The work folders that a fit keeps inside its model folder until it has finished.

Each start that is not a resume gets a new one: `run`, `run_2` and so on. So a stopped fit, like an
earlier model, is deleted only once its replacement has been saved.
"""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from hiermatch_mm.artifacts.checkpoint import read_checkpoint
from hiermatch_mm.artifacts.model_folder import ModelFolder
from hiermatch_mm.artifacts.work_folder import FolderLock, WorkFolder
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.outputs import RECORD, adopt, has_record

_MARKER = ".fit"
_LOGS = re.compile(r"(\d{8}_\d{6}(?:_\d+)?)/(\1\.log|\1\.json|vis_data/(\1\.json|config\.py|scalars\.json))")


@contextmanager
def work_folder_in(
    model: ModelFolder, inputs: Sequence[Path | str], resume: bool, overwrite: bool
) -> Iterator[WorkFolder]:
    """Yield the folder to train in. If the body saves a model without an error, all of them are cleared away."""
    require(not model.path.is_file(), f"{model.path} is a file. --out names a folder.")
    with claimed(model.path):
        runs = _find(model.path)
        stopped = [run for run in runs.values() if run.steps()]
        model.require_room(inputs)
        if resume and stopped:
            run = stopped[-1]
        else:
            require(overwrite or not stopped, f"{model.path} holds an unfinished fit. Add --resume, or --overwrite.")
            require(
                overwrite or not model.weights.exists(),
                f"{model.weights} already exists. Choose another --out, or replace the model with --overwrite.",
            )
            run = _add(model.path, after=max(runs, default=0))
        run.inputs = inputs
        try:
            yield run
        except BaseException:
            if not run.steps():  # there is nothing to resume
                _discard(run, inputs)
            raise
        for run in _find(model.path).values():
            _discard(run, inputs)
            if run.path.exists():
                message = f"{run.path} was kept, as it holds other files. Remove it before you pass the model on."
                warnings.warn(message, Notice, stacklevel=1)


def require_no_stopped_network(run: WorkFolder) -> None:
    """Saving a frozen model would clear its checkpoints away."""
    if run.steps():
        advice = "Resume it with its own --recipe, or give it up with --overwrite."
        stopped = read_checkpoint(run.step(run.steps()[-1]))["meta"]["model"]
        require(stopped.get("frozen"), f"{run.path.parent} holds the unfinished fit of a network. {advice}")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other commands from writing a model there."""
    is_new = not folder.exists()
    lock = FolderLock(folder / ".hiermatch-lock", f"Another fit is using {folder}. Choose another --out.")
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            lock.path.unlink(missing_ok=True)
            if is_new:
                folder.rmdir()


def _find(folder: Path) -> dict[int, WorkFolder]:
    """Return the work folders by number, oldest first."""
    matches = (re.fullmatch(r"run(?:_(\d+))?", marker.parent.name) for marker in folder.glob(f"run*/{_MARKER}"))
    return dict(sorted((int(match[1] or 1), WorkFolder(folder / match[0])) for match in matches if match))


def _add(folder: Path, after: int) -> WorkFolder:
    paths = (folder / ("run" if number == 1 else f"run_{number}") for number in count(after + 1))
    path = next(path for path in paths if not os.path.lexists(path))
    path.mkdir()
    (path / _MARKER).touch()
    return WorkFolder(path)


def _discard(run: WorkFolder, inputs: Sequence[Path | str]) -> None:
    """Delete what the run wrote, and the folders that this leaves empty."""
    run.inputs = inputs
    run.adopt_unrecorded()
    if not has_record(run.path, "train"):  # all that a finished fit of version 1 left there, but for its logs
        adopt(run.path, [run.output(run.split)] if run.split.is_file() and _is_split(run.split) else [])
    for path in sorted(run.path.rglob("*"), reverse=True):
        if _LOGS.fullmatch(path.relative_to(run.path).as_posix()):  # mmengine writes these, and keeps no record
            run.output(path, overwrite=True).remove()
        elif path.parent == run.path and path.is_file():
            run.output(path).remove()
        elif re.match(r"\d{8}_\d{6}", path.relative_to(run.path).parts[0]):
            with suppress(OSError):
                path.rmdir()
    for name in (".lock", RECORD, _MARKER):  # whatever is left is the user's
        (run.path / name).unlink(missing_ok=True)
    with suppress(OSError):
        run.path.rmdir()


def _is_split(path: Path) -> bool:
    return path.read_bytes().startswith(b'{"format": "hiermatch-split"')
