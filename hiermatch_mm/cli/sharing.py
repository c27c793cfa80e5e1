"""Running a command that embeds photos under torchrun."""

import os
import sys
from collections.abc import Callable
from typing import Any

from hiermatch_mm.errors import HierMatchError

_PATIENCE = 30 * 24 * 3600  # seconds: the others wait for as long as rank 0 works alone


def shared(command: Callable[[], int | None], device: str | None, launcher: str | None = None) -> int | None:
    """Run the command on rank 0, and have any other ranks embed for it."""
    if launcher in (None, "none") and not ("LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1):
        return command()

    from mmengine.config import Config
    from mmengine.dist import is_main_process

    from hiermatch_mm.encoders import ranks
    from hiermatch_mm.engine import distributed
    from hiermatch_mm.engine.allocator import keep_freed_memory

    settings = {"dist_cfg": {"backend": "gloo", "timeout": _PATIENCE}}
    distributed.start(
        Config({"launcher": "slurm" if launcher == "slurm" else "pytorch", "device": device, "env_cfg": settings})
    )
    outcome = None
    if is_main_process():
        outcome = ranks.lead(command)
    else:
        sys.path.append(".")  # for the parts that --import names
        keep_freed_memory()
        ranks.serve()
    distributed.stop()
    if isinstance(outcome, HierMatchError):
        raise outcome
    return outcome


def launched(command: Callable[[], None], cfg: Any) -> None:
    """Run a command on a config: shared if that is frozen, and on every rank if it trains a network."""
    from hiermatch_mm.encoders.settings import is_frozen
    from hiermatch_mm.engine import distributed
    from hiermatch_mm.engine.allocator import keep_freed_memory

    keep_freed_memory()
    if is_frozen(cfg):
        shared(command, cfg.get("device"), cfg.get("launcher"))
    else:
        command()
        distributed.stop()
