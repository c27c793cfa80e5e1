"""Train from scratch on CIFAR-100 with (2,500, 7,500, -) for about 2 and 10 minutes, and plot accuracy against time.

Each point is a whole run with its own schedule. Finished runs are not repeated. Leave the machine quiet meanwhile.
"""

import argparse
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from matplotlib import pyplot as plt

from hiermatch_mm.cli.command import Parser, run_safely
from hiermatch_mm.config import CONFIGS
from hiermatch_mm.errors import require
from hiermatch_mm.files import read_json

RUNS = {
    "quick": {
        2: ("hiermatch_plus/supervised_convnet_cifar100-2min.py", 3200),
        10: ("hiermatch_plus/selftraining_convnet_cifar100-10min.py", 10000),
    },
    "plus": {
        2: ("hiermatch_plus/fixmatch_convnet_cifar100-cpu.py", 1500),
        10: ("hiermatch_plus/fixmatch_convnet_cifar100-cpu.py", 7700),
    },
    "paper": {
        2: ("hiermatch/fixmatch_convnet_cifar100-cpu.py", 1100),
        10: ("hiermatch/fixmatch_convnet_cifar100-cpu.py", 5400),
    },
}
"""The steps that take about those minutes on two cores of a Zen 3."""
TITLES = {"quick": "The quick recipe", "plus": "HierMatch+", "paper": "The paper's method"}


@dataclass(frozen=True)
class Point:
    seconds: float
    val: float
    test: float
    without_mirror: float


def measure(config: str, steps: int, seed: int, folder: Path) -> None:
    """Every recipe is scored with the mirror image and without, and validates only at the end."""
    options = [f"train_cfg.max_iters={steps}", f"train_cfg.val_interval={steps}", f"randomness.seed={seed}"]
    for tool, result, arguments in (
        ("train.py", "metrics.json", ["--resume"]),
        ("test.py", "without_mirror.json", [str(folder / "best.pth"), "--out", str(folder / "without_mirror.json")]),
    ):
        if not (folder / result).exists():
            line = [sys.executable, str(Path(__file__).parents[1] / "tools" / tool), str(CONFIGS / config), *arguments]
            line += ["--work-dir", str(folder), "--cfg-options", *options, f"model.average_mirror={tool == 'train.py'}"]
            require(subprocess.run(line, stdout=sys.stderr).returncode == 0, f"{tool} failed on {config}.")


def finished(root: Path, recipe: str, minutes: int) -> list[Point]:
    points = []
    for path in sorted(root.glob(f"{recipe}_{minutes}min_*/without_mirror.json")):
        metrics = read_json(path.with_name("metrics.json"))
        scores = (part["top1"] for part in (metrics["val"], metrics["test"], read_json(path)))
        points.append(Point(metrics["train_seconds"], *scores))
    return points


def plot(results: dict[str, list[list[Point]]], path: Path) -> None:
    figure, axes = plt.subplots(figsize=(5.6, 3.6), layout="constrained")
    for recipe, lengths in results.items():
        seconds, scores = (
            [mean(getattr(one, name) for one in runs) for runs in lengths] for name in ("seconds", "test")
        )
        (line,) = axes.plot(seconds, scores, label=TITLES[recipe])
        every = [one for runs in lengths for one in runs]
        axes.plot(
            [one.seconds for one in every], [one.test for one in every], "o", color=line.get_color(), markersize=4
        )
    axes.set(
        xlabel="Seconds of training",
        ylabel="Test top-1 (%)",
        xlim=0,
        title="CIFAR-100, 2,500 fine and 7,500 coarse labels",
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=110)


def run(args: argparse.Namespace) -> None:
    for seed in args.seeds:
        for recipe in args.recipes:
            for minutes in args.minutes:
                measure(*RUNS[recipe][minutes], seed, args.work_dir / f"{recipe}_{minutes}min_{seed}")
    results = {
        recipe: [runs for at in RUNS[recipe] if (runs := finished(args.work_dir, recipe, at))] for recipe in RUNS
    }
    print("| Recipe | Seconds | Validation | Test | Test, without the mirror image |\n" + "|---" * 5 + "|")
    for recipe, lengths in results.items():
        for runs in lengths:
            columns = zip(*(vars(one).values() for one in runs), strict=True)
            cells = (", ".join(f"{value:.{min(at, 1)}f}" for value in column) for at, column in enumerate(columns))
            print(f"| {TITLES[recipe]} | {' | '.join(cells)} |")
    if args.plot:
        plot({recipe: lengths for recipe, lengths in results.items() if lengths}, args.plot)


if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("--recipes", nargs="+", choices=RUNS, default=list(RUNS), help="default: all")
    parser.add_argument("--minutes", nargs="+", type=int, choices=(2, 10), default=[2, 10], help="default: both")
    parser.add_argument("--seeds", nargs="*", type=int, default=[0], help="default: 0; with none, only report")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/time_to_accuracy"), help="holds the runs")
    parser.add_argument("--plot", type=Path, metavar="FILE.png")
    arguments = parser.parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
