"""What all commands share: parsing, and turning errors into messages and exit codes."""

import argparse
import io
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NoReturn

from hiermatch_mm.errors import HierMatchError, Signalled, nearest, require


class Parser(argparse.ArgumentParser):
    """Answers a mistyped flag with the nearest real one, and without the whole usage text."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            flag = unknown[0].split("=")[0]
            match = nearest(flag, self._option_string_actions, cutoff=0.6) if flag.startswith("-") else None
            self.error(f"unknown argument {flag}." + (f" Did you mean {match}?" if match else ""))
        return parsed, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee {self.prog} --help.\n")


def count(text: str) -> int:
    """The argparse type of a whole number from 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1")
    return int(text)


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help='override settings, as in train_cfg.max_iters=500 "split.budget=(5000,5000)"',
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a file that this command did not write, or that was edited"
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: a GPU if there is one that works)")


def add_launcher(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--launcher", choices=("none", "pytorch", "slurm"), help="what started the processes")
    parser.add_argument(
        "--local-rank", "--local_rank", type=int, help=argparse.SUPPRESS
    )  # from torch.distributed.launch


def config_options(pairs: Sequence[str]) -> dict[str, Any]:
    """Parse `--cfg-options` as mmengine does."""
    from mmengine.config import DictAction

    parsed = argparse.Namespace()
    for pair in pairs:
        key, equals, value = pair.partition("=")
        require(equals, f"--cfg-options takes KEY=VALUE, with no spaces around the '=', not '{pair}'.")
        try:
            DictAction([], "options")(None, parsed, [pair])
        except AssertionError:
            raise HierMatchError(f"--cfg-options: the brackets in '{pair}' do not match.") from None
        if isinstance(parsed.options[key], str):  # mmengine drops spaces, even from a path
            parsed.options[key] = value.strip("'\"")
    return getattr(parsed, "options", {})


def run_safely(action: Callable[[], int | None]) -> int:
    """Run a command and return its exit code. Faults that a user can mend print no traceback."""
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")  # an operation that Apple's GPUs lack runs on the CPU
    logging.raiseExceptions = False  # a log on a full disk
    warnings.filterwarnings("ignore", message=".*MultiScaleDeformableAttention")  # mmcv-lite, about a part we never use
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # its encoding may lack the script of a class or a file name
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), _unwinding_on_signals():
            warnings.showwarning = _show_warning
            return action() or 0
    except KeyboardInterrupt as stop:
        message, code = str(stop) or "Interrupted.", 128 + getattr(stop, "signal_number", 2)
    except HierMatchError as error:
        message, code = f"error: {error}", 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails too
        return 1
    except OSError as error:
        message, code = f"error: {error.filename}: {error.strerror}." if error.filename else f"error: {error}", 1
    except RuntimeError as error:
        if "gloo" in str(error):
            message, code = f"error: Lost contact with another process of this job: {error}", 1
        elif "out of memory" in str(error) or "can't allocate memory" in str(error):
            message, code = (
                "error: Out of memory. Lower train_dataloader.batch_size or the image size, or add --amp.",
                1,
            )
        else:
            raise
    except ImportError as error:
        if "libGL" not in str(error) and "libg" not in str(error):
            raise
        message, code = f"error: OpenCV needs system libraries ({error}). Try: apt-get install libgl1 libglib2.0-0", 1
    print(message, file=sys.stderr)
    if code > 128 and "TORCHELASTIC_RUN_ID" in os.environ:
        # All is saved by now, and a stopped rank's threads can abort the interpreter as it is torn down.
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        os._exit(code)
    return code


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let SIGTERM and a closed terminal end a command as Ctrl-C does, so that it clears away unfinished files."""

    def stop(number: int, frame: object) -> None:
        raise Signalled(number)

    is_main = threading.current_thread() is threading.main_thread()  # only it may set handlers
    numbers = [number for number in signal.Signals if is_main and number.name in ("SIGTERM", "SIGHUP")]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]  # nohup still holds
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _show_warning(message: Warning | str, category: type[Warning], *where: Any, **_: Any) -> None:
    print(f"notice: {message}", file=sys.stderr)


def run_tool(command: ModuleType, argv: Sequence[str] | None = None) -> int:
    """Run a module that has `add_arguments` and `run` as a program of its own."""
    parser = Parser(description=command.__doc__)
    command.add_arguments(parser)
    args = parser.parse_args(argv)
    return run_safely(lambda: command.run(args))
