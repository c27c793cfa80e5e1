"""What mmengine 0.10.7 needs to run on Python 3.14, and on the CPU of a machine with GPUs."""

import importlib.util
import os
import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lend_find_loader() -> Iterator[None]:
    """Supply `pkgutil.find_loader`, which Python 3.14 removed, for the length of a call into mmengine.

    mmengine asks it whether mmcv has compiled operators, in the middle of wrapping a model and of
    grouping parameters. Neither has an extension point that avoids the call. Nothing is replaced.
    """
    missing = not hasattr(pkgutil, "find_loader")
    if missing:
        vars(pkgutil)["find_loader"] = importlib.util.find_spec
    try:
        yield
    finally:
        if missing:
            del vars(pkgutil)["find_loader"]


@contextmanager
def as_first_local_rank() -> Iterator[None]:
    """mmengine names a log after its process's GPU, and fails if a run on the CPU has more processes than GPUs."""
    local_rank = os.environ.pop("LOCAL_RANK", None)
    try:
        yield
    finally:
        if local_rank is not None:
            os.environ["LOCAL_RANK"] = local_rank
