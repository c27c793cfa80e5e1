"""The folder that holds one run."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from hiermatch_mm.artifacts.checkpoint import Checkpoint, DamagedCheckpointError, read_checkpoint, serialise
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.files import partial_of
from hiermatch_mm.outputs import Output, adopt, has_record


class FolderLock:
    """Claims a folder until `release`, or the end of the process."""

    def __init__(self, path: Path, complaint: str) -> None:
        self.path, self._complaint = path, complaint
        self._lock = FileLock(self.path, timeout=0)

    def acquire(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with suppress(NotImplementedError):  # some cluster file systems have no locks
                self._lock.acquire()
        except Timeout:
            raise HierMatchError(self._complaint) from None

    def release(self) -> None:
        self._lock.release()


class WorkFolder:
    """Knows the names of a run's files, and keeps other runs from writing over them.

    Args:
        out_dir: As for mmengine's checkpoint hook: the steps' files go to a folder of the same name under it.
        template: Their names.

    Attributes:
        inputs: The files that the run reads, which it never replaces or deletes.
    """

    def __init__(self, path: Path | str, out_dir: str | None = None, template: str | None = None) -> None:
        self.path = Path(path)
        self.checkpoints = Path(out_dir, self.path.resolve().name) if out_dir else self.path
        self._template = template or "iter_{}.pth"
        around = re.fullmatch(r"([^{}/]*){(?::0?\d*d)?}([^{}/]*)", self._template)
        require(around, f"filename_tmpl must be a file name with one {{}} for the step, not '{template}'.")
        self._pattern = r"(\d+)".join(map(re.escape, around.groups() if around else ()))
        self.best = self.path / "best.pth"
        self.metrics = self.path / "metrics.json"
        self.history = self.path / "history.jsonl"
        self.mistakes = self.path / "mistakes.json"
        self.split = self.path / "split.json"
        self.pointer = self.path / "last_checkpoint"
        self.inputs: Sequence[Path | str] = ()
        self._lock = FolderLock(self.path / ".lock", f"Another run is using {self.path}. Choose another --work-dir.")

    @classmethod
    def default(cls, name: str, resume: bool) -> "WorkFolder":
        """Return `work_dirs/name`, `name_2`, ...: the last that holds a run to resume, or else the next."""
        folders = (cls(Path("work_dirs", name if number == 1 else f"{name}_{number}")) for number in count(1))
        last = folder = next(folders)
        while folder.holds_run():
            last, folder = folder, next(folders)
        return last if resume else folder

    def step(self, step: int) -> Path:
        return self.checkpoints / self._template.format(step)

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, oldest first."""
        matches = (re.fullmatch(self._pattern, path.name) for path in self.checkpoints.glob("*"))
        return sorted(int(match[1]) for match in matches if match and self.step(int(match[1])).name == match[0])

    def holds_run(self) -> bool:
        return bool(self.steps()) or self.best.exists() or self.metrics.exists()

    def require_free(self, resume: bool | str | None) -> None:
        """Refuse to start in a folder that holds a run, unless it is that run which is resumed."""
        continues = Path(resume).resolve().parent == self.checkpoints.resolve() if isinstance(resume, str) else resume
        require(
            continues or not self.holds_run(),
            f"{self.path} already holds a run. Continue it with --resume, or choose another --work-dir.",
        )
        steps = self.steps()
        require(
            steps or not self.metrics.exists(),
            f"{self.path} holds a finished run, but no iter_N.pth to resume it from. Choose another --work-dir.",
        )
        if isinstance(resume, str) and Path(resume).name in [self.step(step).name for step in steps[:-1]]:
            raise HierMatchError(
                f"{self.path} has later checkpoints. To branch off from {resume}, give a new --work-dir."
            )

    def output(self, path: Path, overwrite: bool = False) -> Output:
        return Output(path, "train", self.inputs, overwrite, "Move it away, or choose another folder.")

    def claim(self, settings: Sequence[Path]) -> None:
        """Refuse to start if anyone else's file has the name of a result, or of one of the run's `settings`."""
        self.adopt_unrecorded()
        for path in (*settings, self.metrics, self.mistakes, self.pointer):
            self.output(path).check()
        self.output(self.history).start_log()

    def adopt_unrecorded(self) -> None:
        """Recognise the files of a run that has no record: it is from release 0.1.0, or was copied without it."""
        if has_record(self.path, "train") or not (self.steps() or _starts_with(self.history, b'{"kind": "start"')):
            return
        configs = [path for path in self.path.glob("*.py") if _is_dump(path)]
        names = (*map(self.step, self.steps()), self.best, self.metrics, self.mistakes, self.split, self.pointer)
        adopt(self.path, map(self.output, (*names, *configs)), [self.output(self.history)])

    def save(self, checkpoint: Checkpoint, path: Path) -> None:
        """Write a checkpoint. A damaged or foreign one of that name is kept, and does not stop the run."""
        if self.output(path).obstacle():
            self.set_aside(path, "set_aside")
        self.output(path).write(serialise(checkpoint))

    def set_aside(self, path: Path, reason: str) -> None:
        if path.exists():
            names = (path.with_stem(f"{path.stem}_{reason}_{number}") for number in count(1))
            path.rename(next(name for name in names if not name.exists()))

    def lock(self) -> None:
        """Claim the folder until `unlock` or the end of the process, and clear away unfinished checkpoints."""
        self._lock.acquire()
        for name in ("iter_*.pth", self.best.name):
            for partial in self.path.glob(partial_of(Path(name)).name):
                partial.unlink()

    def unlock(self) -> None:
        self._lock.release()

    def newest(self, warn: Callable[[str], None]) -> tuple[Path, Checkpoint] | None:
        """Return the newest checkpoint that is whole, or None if there are no checkpoints."""
        steps = self.steps()
        for step in reversed(steps):
            try:
                return self.step(step), read_checkpoint(self.step(step))
            except DamagedCheckpointError as error:
                warn(f"{error} Trying the checkpoint before it.")
        require(not steps, f"Every checkpoint in {self.path} is damaged. Choose another --work-dir to start afresh.")
        return None


def _starts_with(path: Path, start: bytes) -> bool:
    return path.is_file() and path.read_bytes().lstrip().startswith(start)


def _is_dump(path: Path) -> bool:
    """Whether a config is laid out as mmengine writes one: whole, in single quotes and without comments."""
    text = path.read_bytes()
    return b"\nwork_dir = '" in text and not re.search(rb"(?m)^(\s*#|_base_)", text)
