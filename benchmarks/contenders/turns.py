"""Times contenders in turn, each in a process of its own, so that drift and memory are not shared."""

import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import torch
from mmengine.config import Config

from hiermatch_mm.engine.allocator import keep_freed_memory
from hiermatch_mm.engine.precision import wants_amp

Serve = Callable[[Callable[[], object]], None]
"""Takes a function that does one step, and calls it whenever it is this contender's turn."""


def precision(cfg: dict[str, Any]) -> torch.dtype:
    """What our backbone trains in under this config, and so what every rival's must."""
    amp = wants_amp(Config(cfg), "cuda" if torch.cuda.is_available() else "cpu") or cfg["model"].get("amp")
    return torch.bfloat16 if amp else torch.float32


@dataclass
class Timing:
    milliseconds: list[float] = field(default_factory=list)
    peak_megabytes: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.milliseconds)


def _contend(contender: Callable[[Serve], None], pipe: Connection, steps: int, threads: int | None) -> None:
    multiprocessing.set_start_method("fork", force=True)  # for DataLoader workers, as in a plain script
    os.dup2(2, 1)  # stdout is for the results
    keep_freed_memory()  # for all alike: on some machines page faults would outweigh everything else
    if threads:
        torch.set_num_threads(threads)
    gpu = torch.cuda.is_available()

    def serve(step: Callable[[], object]) -> None:
        while pipe.recv():
            start = time.perf_counter()
            for _ in range(steps):
                step()
            if gpu:
                torch.cuda.synchronize()
            peak = torch.cuda.max_memory_allocated() if gpu else _peak_memory()
            pipe.send((1000 * (time.perf_counter() - start) / steps, peak / 1e6))

    contender(serve)


def take_turns(
    contenders: Mapping[str, Callable[[Serve], None]], rounds: int, steps: int, threads: int | None = None
) -> dict[str, Timing]:
    """Run `steps` steps of each contender per round, after one round to warm up."""
    context = multiprocessing.get_context("spawn")
    running: dict[str, tuple[Any, Connection]] = {}
    timings = {name: Timing() for name in contenders}
    try:
        for name, contender in contenders.items():
            ours, theirs = context.Pipe()
            running[name] = context.Process(target=_contend, args=(contender, theirs, steps, threads)), ours
            running[name][0].start()
            theirs.close()
        for turn in range(1 + rounds):
            for name, (_, pipe) in running.items():
                try:
                    pipe.send(True)
                    milliseconds, timings[name].peak_megabytes = pipe.recv()
                except (EOFError, ConnectionError):
                    raise SystemExit(f"error: the contender '{name}' ended early. Is there enough memory?") from None
                if turn:
                    timings[name].milliseconds.append(milliseconds)
        for process, pipe in running.values():
            pipe.send(False)
            process.join()
    finally:
        for process, _ in running.values():
            process.kill()
    return timings


def _peak_memory() -> int:
    """In bytes. Windows does not say."""
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
