"""One config over several seeds."""

import copy
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from mmengine.config import Config

from hiermatch_mm.apis.run import train
from hiermatch_mm.errors import require


def train_seeds(cfg: Config, seeds: Sequence[int]) -> dict[str, Any]:
    """Train in `work_dir/seed_N` for each, going on from whatever is there.

    Returns the `runs`' metrics, and under `val` and `test` each score's `mean` and sample deviation `std`.
    """
    require(seeds and len(set(seeds)) == len(seeds), "Give at least one seed, and none twice.")
    root, runs = Path(cfg.get("work_dir") or Path("work_dirs", Path(cfg.filename or "run").stem)), []
    for seed in seeds:
        one = copy.deepcopy(cfg)
        one.merge_from_dict({"randomness.seed": seed, "work_dir": str(root / f"seed_{seed}"), "resume": True})
        runs.append(train(one))
    summary: dict[str, Any] = {"seeds": list(seeds), "runs": runs}
    for part in ("val", "test"):
        for name in runs[0].get(part, ()):
            values = [run.get(part, {}).get(name) for run in runs]
            if all(isinstance(value, float) for value in values):
                spread = stdev(values) if len(values) > 1 else None
                summary.setdefault(part, {})[name] = {"mean": mean(values), "std": spread, "values": values}
    return summary
