"""Working through many items: a progress bar, and loading ahead on threads."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")
R = TypeVar("R")


def announce(message: str) -> None:
    """Say on stderr what is about to take time."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Show a bar on stderr if that is a terminal. Yields the function that advances it."""
    console = Console(stderr=True)
    columns = (TextColumn(title, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    hidden = total == 0 or not console.is_terminal
    with Progress(*columns, console=console, disable=hidden, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)


def decoding_threads() -> int:
    """This process's share of the machine's cores. One GPU can embed what dozens of them decode."""
    return min(max((os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1), 32)


def prefetched(
    load: Callable[[T], R], items: Iterable[T], overlap: bool = True, threads: int | None = None
) -> Iterator[tuple[T, R]]:
    """Yield each item with what `load` gives for it, in order, working a bounded way ahead.

    Without `overlap`, loading rests while the caller works. That suits a network on the CPU, whose
    threads all wait for any one that lost its core.
    """
    threads = threads or min(os.cpu_count() or 1, 8)
    pending: deque[tuple[T, Future[R]]] = deque()

    def take(count: int) -> Iterator[tuple[T, R]]:
        if not overlap:
            wait([loaded for _, loaded in pending])
        for _ in range(count):
            first, loaded = pending.popleft()
            yield first, loaded.result()

    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append((item, pool.submit(load, item)))
            if len(pending) >= threads + overlap:
                yield from take(1 if overlap else threads)
        yield from take(len(pending))
