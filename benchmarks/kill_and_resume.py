"""Kill a run at random moments, resume it each time, and compare its end with an undisturbed run's."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from hiermatch_mm.artifacts.checkpoint import read_checkpoint
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.config import CONFIGS


def start(args: argparse.Namespace, folder: WorkFolder) -> subprocess.Popen[str]:
    options = [
        f"train_cfg.max_iters={args.steps}",
        f"train_cfg.val_interval={max(args.steps // 20, 1)}",
        "default_hooks.checkpoint.interval=2",  # so that many kills land in a write
        "default_hooks.checkpoint.max_keep_ckpts=2",
    ]
    command = [sys.executable, "-u", str(Path(__file__).parents[1] / "tools/train.py"), args.config, "--resume"]
    command += ["--work-dir", str(folder.path), "--cfg-options", *options, *args.cfg_options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(process: subprocess.Popen[str]) -> None:
    output = process.communicate()[0]
    if process.returncode:
        sys.exit(f"The run failed:\n{output}")


def same(first: Any, second: Any) -> bool:
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    return torch.equal(first, second) if isinstance(first, torch.Tensor) else first == second


def outcome(folder: WorkFolder, steps: int) -> dict[str, Any]:
    last, metrics = read_checkpoint(folder.step(steps)), json.loads(folder.metrics.read_text())
    return {
        "averaged weights": last["state_dict"],
        "raw weights, optimizer and schedule": last["training"],
        "best weights": read_checkpoint(folder.best)["state_dict"],
        "scores": {key: value for key, value in metrics.items() if key != "train_seconds"},
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", nargs="?", default=str(CONFIGS / "demo" / "fashion_mnist.py"))
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0, help="chooses the moments")
    parser.add_argument("--cfg-options", nargs="+", default=[])
    args = parser.parse_args()
    rng = random.Random(args.seed)

    with tempfile.TemporaryDirectory() as scratch:
        calm, killed = WorkFolder(Path(scratch, "calm")), WorkFolder(Path(scratch, "killed"))
        finish(start(args, calm))
        seconds = json.loads(calm.metrics.read_text())["train_seconds"]
        for kill in range(args.kills):
            with start(args, killed) as process:
                assert process.stdout is not None
                if kill % 10 == 9:  # now and then, during start-up
                    time.sleep(rng.uniform(0, 4))
                elif any("Training on" in line for line in process.stdout):
                    time.sleep(rng.uniform(0, 1.8 * seconds / args.kills))
                process.kill()
            if process.returncode > 0:
                sys.exit(f"The run failed by itself after {kill} kills.")
            for path in killed.path.glob("*.pth"):
                read_checkpoint(path)
            mid_write = any(killed.path.glob(".*.partial"))
            print(f"kill {kill + 1}: checkpoints {killed.steps()}{', in mid-write' if mid_write else ''}", flush=True)
        finish(start(args, killed))

        expected, found = outcome(calm, args.steps), outcome(killed, args.steps)
        different = [name for name in expected if not same(expected[name], found[name])]
    print(f"Different: {', '.join(different)}" if different else f"Identical after {args.kills} kills.")
    return bool(different)


if __name__ == "__main__":
    sys.exit(main())
