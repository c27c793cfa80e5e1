"""Ways to start the toy run and to look at what it left."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import torch

from hiermatch_mm.config import load_config

ROOT = Path(__file__).parents[2]
TOY = ROOT / "tests" / "support" / "toy.py"
FIXTURES = ROOT / "tests" / "fixtures"


def toy_config(options=None):
    options = dict(options or {})
    replaced = {key: options.pop(key) for key in ("model.backbone", "model.algorithm") if key in options}
    return load_config(TOY, {key: {"_delete_": True, **value} for key, value in replaced.items()} | options)


def toy_file(path, **sections):
    """Write a config that inherits the toy one."""
    lines = [f"_base_ = {str(TOY)!r}", *(f"{key} = {value!r}" for key, value in sections.items())]
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def fault(step, action, **more):
    return {"custom_hooks": [dict(type="Fault", step=step, action=action, **more)]}


RECORD = {"custom_hooks": [dict(type="Record")]}


def recorded(folder, rank=0):
    return json.loads(Path(folder, f"record_{rank}.json").read_text())


def load(path):
    return torch.load(path, weights_only=True)


def assert_same_state(first, second, **tolerance):
    first, second = load(first), load(second)
    for part in ("state_dict", "training"):
        assert (part in first) == (part in second)
    tolerance = {"rtol": 0, "atol": 0} | tolerance
    torch.testing.assert_close(first["state_dict"], second["state_dict"], **tolerance)
    if "training" in first:
        first, second = first["training"], second["training"]
        torch.testing.assert_close(first.get("raw_weights"), second.get("raw_weights"), **tolerance)
        torch.testing.assert_close(first["optimizer"]["state"], second["optimizer"]["state"], **tolerance)
        assert first["optimizer"]["param_groups"] == second["optimizer"]["param_groups"]
        assert first["param_schedulers"] == second["param_schedulers"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start(tool, *arguments, **variables):
    """Start one of tools/ in its own process group, with stdout and stderr joined."""
    environment = {"PYTHON": sys.executable, "PYTHONPATH": ROOT, "PORT": free_port(), "CUDA_VISIBLE_DEVICES": ""}
    environment |= {"PYTHONUNBUFFERED": 1, "GLOO_SOCKET_IFNAME": "lo", **variables}
    program = [ROOT / "tools" / tool] if tool.endswith(".sh") else [sys.executable, ROOT / "tools" / tool]
    return subprocess.Popen(
        [*program, *map(str, arguments)],
        env=os.environ | {key: str(value) for key, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, code=0):
    """Wait for a process, check its exit code (None: any but 0), and return its output."""
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    assert process.returncode != 0 if code is None else process.returncode == code, output
    return output


def tool(name, *arguments, code=0, **variables):
    return finish(start(name, *arguments, **variables), code)
