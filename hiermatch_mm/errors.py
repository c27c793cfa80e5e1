"""The errors and notices that users see as messages, and helpers for wording them."""

import difflib
import os
import shlex
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager


class HierMatchError(Exception):
    """A fault that the user can mend. Commands print its message without a traceback."""


class ArgumentError(HierMatchError, ValueError):
    """The same, where scikit-learn's users expect a ValueError."""


class AmbiguousError(HierMatchError):
    """Input that can fairly be read in several ways.

    Attributes:
        readings: What each way is, and the flags that choose it.
    """

    def __init__(self, cause: str, readings: Mapping[str, Sequence[str]]) -> None:
        super().__init__(cause, readings)
        self.cause, self.readings = cause, readings

    def __str__(self) -> str:
        return self.with_commands([])

    def with_commands(self, command: Sequence[str]) -> str:
        ways = (f"  {way}:\n    {command_line([*command, *flags])}" for way, flags in self.readings.items())
        return "\n".join([self.cause, *ways])


class Notice(UserWarning):
    """Something that a user should hear, though the work goes on."""


class Signalled(KeyboardInterrupt):
    """A command ended early, on a signal."""

    def __init__(self, signal_number: int, advice: str = "") -> None:
        super().__init__(f"Stopped by {signal.Signals(signal_number).name}. {advice}".strip())
        self.signal_number = signal_number


def require(condition: object, message: str) -> None:
    """Raise `HierMatchError` unless the condition holds."""
    if not condition:
        raise HierMatchError(message)


@contextmanager
def blame(setting: str, *also: type[Exception]) -> Iterator[None]:
    """Report another library's complaint about its arguments as a fault in this setting."""
    complaints: tuple[type[Exception], ...] = (AssertionError, ImportError, KeyError, TypeError, ValueError, *also)
    try:
        yield
    except complaints as error:
        raise HierMatchError(f"{setting} cannot be built: {error or type(error).__name__}") from error


def command_line(words: Sequence[str]) -> str:
    """Quote them for this system's shell."""
    if os.name != "nt":
        return shlex.join(words)
    # That function leaves alone what cmd.exe and PowerShell take for operators.
    is_special = set("&|<>^(){},;'").intersection
    return " ".join(f'"{word}"' if is_special(word) else subprocess.list2cmdline([word]) for word in words)


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.5) -> str | None:
    """Return the choice that looks most like the word, ignoring case."""
    folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(word.casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the nearest choice, or lists them if none is near."""
    choices = sorted(choices)
    if match := nearest(word, choices):
        return f"Did you mean '{match}'?"
    if not choices:
        return "Nothing can be chosen here."
    return f"Choose from: {', '.join(choices[:20])}{', ...' if len(choices) > 20 else '.'}"
