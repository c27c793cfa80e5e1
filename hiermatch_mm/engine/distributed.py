"""Starting the process group, and letting ranks agree."""

import gc
import os
import subprocess
import warnings
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
from mmengine.config import Config
from mmengine.dist import get_rank, get_world_size
from torch import distributed as dist

from hiermatch_mm.devices import named_device, unusable_card
from hiermatch_mm.engine.device import training_device
from hiermatch_mm.errors import HierMatchError, Notice, require

T = TypeVar("T")
_host_groups: list[Any] = []
_INTERFACE_ADVICE = (
    "gloo uses the address that this machine's name resolves to, which is often loopback. Across nodes, set "
    "GLOO_SOCKET_IFNAME to the network interface that joins them, such as eth0."
)


def start(cfg: Config) -> None:
    """Join the job that a launcher started: over NCCL on GPUs, and over gloo where there are none.

    mmengine's own `init_dist` selects a GPU even if there is none.
    """
    if (cfg.get("randomness") or {}).get("deterministic"):  # cuBLAS reads this as it starts
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    launcher, settings = cfg.get("launcher") or "none", (cfg.get("env_cfg") or {}).get("dist_cfg") or {}
    require(launcher in ("none", "pytorch", "slurm"), f"launcher must be none, pytorch or slurm, not '{launcher}'.")
    if launcher == "none":
        require(
            dist.is_initialized() or int(os.environ.get("WORLD_SIZE", "1")) == 1,
            "Several processes were started, but without a launcher. Add --launcher pytorch.",
        )
        return
    if dist.is_initialized():
        return
    if launcher == "slurm":
        for ours, theirs in (("RANK", "SLURM_PROCID"), ("WORLD_SIZE", "SLURM_NTASKS"), ("LOCAL_RANK", "SLURM_LOCALID")):
            if theirs in os.environ:
                os.environ[ours] = os.environ[theirs]
        if "MASTER_ADDR" not in os.environ and "SLURM_NODELIST" in os.environ:
            nodes = subprocess.check_output(["scontrol", "show", "hostnames", os.environ["SLURM_NODELIST"]], text=True)
            os.environ["MASTER_ADDR"] = nodes.split()[0]
    missing = [name for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR") if name not in os.environ]
    script = "slurm_train.sh" if launcher == "slurm" else "dist_train.sh"
    require(not missing, f"--launcher {launcher} needs {', '.join(missing)} to be set. Start with tools/{script}.")
    os.environ.setdefault("MASTER_PORT", "29500")
    device = named_device(cfg.get("device"))
    require(device in (None, "cpu", "cuda"), "With a launcher, device must be cpu or cuda.")
    on_gpus = device == "cuda" or (device is None and torch.cuda.is_available())
    if device is None and not on_gpus:
        require(not (cause := unusable_card()), f"{cause} To run these processes on the CPU, add --device cpu.")
        if os.environ["RANK"] == "0":
            message = f"There is no CUDA GPU, so the {os.environ['WORLD_SIZE']} processes run on the CPU."
            warnings.warn(message, Notice, stacklevel=1)
        cfg.device = "cpu"
    if on_gpus:
        local_rank, gpus = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
        require(local_rank < gpus, f"Process {local_rank} of this node has no GPU: it can see {gpus}.")
        training_device(f"cuda:{local_rank}")  # one rank cannot fall back on the CPU alone
    backend = settings.get("backend") or ("nccl" if on_gpus else "gloo")
    timeout = timedelta(seconds=settings.get("timeout", 1800))
    try:
        dist.init_process_group(backend, timeout=timeout)
        if backend != "gloo":
            _host_groups.append(dist.new_group(backend="gloo", timeout=timeout))
    except RuntimeError as error:
        advice = _INTERFACE_ADVICE if dist.is_initialized() or "gloo" in str(error).lower() else ""
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise HierMatchError(f"Cannot join the other processes of this job: {cause}. {advice}".strip()) from error


def stop() -> None:
    """End a job in which every rank has succeeded.

    gloo's threads need Python to free the last message's tensors, and abort the process if it is already exiting.
    The barrier lets them finish, and without the collection an old model would keep them alive.
    """
    if dist.is_initialized():
        dist.barrier(_host_group())
        gc.collect()
        _host_groups.clear()
        dist.destroy_process_group()


def _host_group() -> Any:
    """A group for small messages between hosts, which never waits for a GPU."""
    if not _host_groups:
        _host_groups.append(dist.group.WORLD if dist.get_backend() == "gloo" else dist.new_group(backend="gloo"))
    return _host_groups[0]


def largest(value: int) -> int:
    """Return the largest of the ranks' values."""
    if get_world_size() == 1:
        return value
    values = torch.tensor(value)
    dist.all_reduce(values, dist.ReduceOp.MAX, _host_group())
    return int(values)


def gather(value: T) -> list[T]:
    """Return every rank's value."""
    values = [value] * get_world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value, _host_group())
    return values


def on_main(action: Callable[[], T]) -> T:
    """Run an action on rank 0 alone. Every rank gets its result, or its error."""
    if get_world_size() == 1:
        return action()
    outcome: list[Any] = [None]
    if get_rank() == 0:
        try:
            outcome = [action()]
        except HierMatchError as error:
            outcome = [error]
    dist.broadcast_object_list(outcome, 0, _host_group())
    if isinstance(outcome[0], HierMatchError):
        raise outcome[0]
    return outcome[0]
