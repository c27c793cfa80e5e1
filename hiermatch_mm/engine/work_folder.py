"""The folder that holds one run."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from hiermatch_mm.engine.checkpoint import Checkpoint, DamagedCheckpointError, read_checkpoint
from hiermatch_mm.errors import HierMatchError, require


class WorkFolder:
    """Knows the names of a run's files, and keeps other runs from writing over them."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.best = self.path / "best.pth"
        self.metrics = self.path / "metrics.json"
        self.history = self.path / "history.jsonl"
        self.mistakes = self.path / "mistakes.json"
        self.split = self.path / "split.json"
        self._lock = FileLock(self.path / ".lock", timeout=0)

    @classmethod
    def default(cls, name: str, resume: bool) -> "WorkFolder":
        """Return `work_dirs/name`, `name_2`, ...: the last that holds a run to resume, or else the next."""
        folders = (cls(Path("work_dirs", name if number == 1 else f"{name}_{number}")) for number in count(1))
        last = folder = next(folders)
        while folder.holds_run():
            last, folder = folder, next(folders)
        return last if resume else folder

    def step(self, step: int) -> Path:
        return self.path / f"iter_{step}.pth"

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, oldest first."""
        matches = (re.fullmatch(r"iter_([1-9]\d*|0)\.pth", path.name) for path in self.path.glob("iter_*.pth"))
        return sorted(int(match[1]) for match in matches if match)

    def holds_run(self) -> bool:
        return bool(self.steps()) or self.best.exists() or self.metrics.exists()

    def require_free(self, resume: bool | str | None) -> None:
        """Refuse to start in a folder that holds a run, unless it is that run which is resumed."""
        continues = Path(resume).resolve().parent == self.path.resolve() if isinstance(resume, str) else resume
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

    def set_aside_best(self) -> None:
        """Keep a `best.pth` that no checkpoint leads up to, when its run starts again."""
        if self.best.exists():
            names = (self.path / f"best_before_restart_{number}.pth" for number in count(1))
            self.best.rename(next(path for path in names if not path.exists()))

    def lock(self) -> None:
        """Claim the folder until `unlock` or the end of the process, and clear away unfinished writes."""
        try:
            with suppress(NotImplementedError):  # some cluster file systems have no locks
                self._lock.acquire()
        except Timeout:
            raise HierMatchError(f"Another run is using {self.path}. Choose another --work-dir.") from None
        for partial in self.path.glob(".*.partial"):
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
