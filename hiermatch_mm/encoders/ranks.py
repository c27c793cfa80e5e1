"""Sharing out the embedding among the processes of a job.

Rank 0 leads: it runs the command as a lone process would, and alone writes its results. The others only do the work
that it sends them, so they need neither its labels nor its model.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

from torch import distributed as dist

from hiermatch_mm.errors import HierMatchError

T = TypeVar("T")
Worker = Callable[[list[Any]], Iterable[Any]]
"""Gives a result for each item. It and they must be picklable."""


@dataclass
class _Job:
    size: int = 1
    is_at_work: bool = False
    worker: Callable[[], Worker | None] = lambda: None


_job = _Job()


def size() -> int:
    """The number of processes that this one shares its work among, itself included."""
    return _job.size


def lead(command: Callable[[], T]) -> T | HierMatchError:
    """Run a command on rank 0, while every other rank is in `serve`. Returns its result, or the fault that it found."""
    _job.size = dist.get_world_size()
    outcome: T | HierMatchError
    try:
        try:
            outcome = command()
        except HierMatchError as error:
            if _job.is_at_work:  # the others are not listening, and learn of the end when this process goes
                raise
            outcome = error
        dist.scatter_object_list([None], [None] * _job.size)
        return outcome
    finally:
        vars(_job).update(vars(_Job()))


def serve() -> None:
    """Work for rank 0 until it has finished."""
    worker: list[Any] = [None]
    order: list[Any] = [None]
    while True:
        dist.scatter_object_list(order, None)
        if order[0] is None:
            return
        is_new, items = order[0]
        if is_new:
            dist.broadcast_object_list(worker)
        dist.gather_object(list(worker[0](items)))


def share_out(worker: Worker, items: Iterable[Any], each: int) -> Iterator[Any]:
    """Yield the worker's result for each item, in order. A rank gets up to `each` items at a time."""
    remaining, ranks = iter(items), _job.size
    while turn := list(islice(remaining, each * ranks)):
        _job.is_at_work, is_new = True, _job.worker() is not worker
        dist.scatter_object_list([None], [(is_new, turn[rank::ranks]) for rank in range(ranks)])
        if is_new:
            dist.broadcast_object_list([worker])
            _job.worker = weakref.ref(worker)
        results: list[Any] = [None] * ranks
        dist.gather_object(list(worker(turn[::ranks])), results)
        _job.is_at_work = False
        yield from (results[at % ranks][at // ranks] for at in range(len(turn)))
