"""The one rule for what a command may replace or delete.

- Its inputs: never.
- What the same command wrote under that name, unchanged since: always.
- Any other file: only if the user named that very file, and asked to overwrite it.

Each folder that is written to gets a hidden record, with a line per write: the command, the name and
a checksum. A line is added before its file appears and none is removed, so that neither a kill nor
two commands at once can make a command's own file look foreign.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.files import atomic_write, checksum

RECORD = ".hiermatch-outputs"
_LOG = "log"  # in place of a checksum, for a file that grows


@dataclass(frozen=True, eq=False)
class Output:
    """A file that a command means to write.

    Attributes:
        inputs: The files that the command reads.
        remedy: What a user can do if the file is in the way.
    """

    path: Path
    command: str
    inputs: Sequence[Path | str] = ()
    overwrite: bool = False
    remedy: str = "Choose another --out, or replace it with --overwrite."

    def check(self) -> "Output":
        """Raise an error if the file may not be written. Commands call this before their work."""
        if obstacle := self.obstacle():
            raise HierMatchError(obstacle)
        return self

    def obstacle(self) -> str | None:
        """Say why the file may not be replaced or deleted, if it may not."""
        if not os.path.exists(self.path):
            return None
        if self.is_input():
            return f"{self.path} is an input of this command, so it is never replaced. Write somewhere else."
        if not self.path.is_file():
            return f"{self.path} is in the way, and is not a plain file. Write somewhere else."
        if self.overwrite:
            return None
        lines = _read(self.path.parent)
        if self._line("") not in lines:
            return f"{self.path} already exists, and is not known as an output of `{self.command}`. {self.remedy}"
        if self._line(_LOG) not in lines and self._line(checksum(self.path)) not in lines:
            return f"{self.path} has been changed since `{self.command}` wrote it. {self.remedy}"
        return None

    def is_input(self) -> bool:
        return os.path.exists(self.path) and any(
            os.path.exists(other) and self.path.samefile(other) for other in map(os.path.expanduser, self.inputs)
        )

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open a file that takes this one's place once it is whole."""

        def commit(partial: Path) -> None:
            self.check()  # the file may have been edited while the command ran
            _note(self.path.parent, [self._line(checksum(partial))])

        with atomic_write(self.path, commit) as file:
            yield file

    def write(self, content: bytes) -> None:
        with self.open() as file:
            file.write(content)

    def remove(self) -> None:
        """Delete the file if the rule allows it, and otherwise leave it."""
        if not self.obstacle():
            self.path.unlink(missing_ok=True)

    def start_log(self) -> None:
        """Take the name for a file that the command appends to."""
        self.check()
        if self._line(_LOG) not in _read(self.path.parent):
            _note(self.path.parent, [self._line(_LOG)])

    def _line(self, state: str) -> bytes:
        return f"\n{json.dumps([self.command, self.path.name])} {state}".encode()


def write_together(contents: Mapping[Output, bytes]) -> None:
    """Replace none of the files unless all can be written. They appear in the order given."""
    for output in contents:
        output.check()
    with ExitStack() as stack:
        for output, content in reversed(list(contents.items())):
            file = stack.enter_context(output.open())
            file.write(content)
            file.flush()


def has_record(folder: Path, command: str) -> bool:
    """Whether the command has recorded any file in the folder."""
    return f"\n[{json.dumps(command)},".encode() in _read(folder)


def adopt(folder: Path, outputs: Iterable[Output], logs: Iterable[Output] = ()) -> None:
    """Record files of one folder that a command is known to have written, though it kept no record of them."""
    lines = [output._line(checksum(output.path)) for output in outputs if output.path.is_file()]
    if lines := lines + [log._line(_LOG) for log in logs if log.path.is_file()]:
        _note(folder, lines)


def _read(folder: Path) -> bytes:
    with suppress(FileNotFoundError, PermissionError):
        return (folder / RECORD).read_bytes()
    return b""


def _note(folder: Path, lines: list[bytes]) -> None:
    # In a shared folder the record may be another user's. The file then counts as foreign, which loses nothing.
    with suppress(PermissionError), open(folder / RECORD, "ab") as file:
        file.write(b"".join(lines))
        file.flush()
        os.fsync(file.fileno())
