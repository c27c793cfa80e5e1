"""Run the rows of the paper's tables, and print our results beside its figures."""

import argparse
import shlex
import statistics
import subprocess
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from hiermatch_mm.cli.command import Parser, add_config_options, add_overwrite, count, run_safely
from hiermatch_mm.errors import require
from hiermatch_mm.files import read_json
from hiermatch_mm.outputs import Output
from hiermatch_mm.reports.spreadsheet import write_csv
from paper_tables import ROWS, Row

CPU_STEPS = 3000
RECIPES = {"hiermatch": "HierMatch", "plus": "HierMatch+"}


def results_folder(args: argparse.Namespace) -> Path:
    """Runs of another length or with other options are other runs, so that a trial is never taken for a result."""
    scale = f"cpu_{CPU_STEPS}" if args.scale == "cpu" else args.scale
    options = " ".join(sorted(args.cfg_options))
    return args.work_dir / (f"{scale}_{zlib.crc32(options.encode()):08x}" if options else scale)


def output(path: Path, args: argparse.Namespace) -> Output:
    return Output(path, "reproduce", (), args.overwrite, "Move it away, or replace it with --overwrite.")


@dataclass(frozen=True)
class Run:
    """One training run. Tables that repeat a row share it."""

    config: str
    options: tuple[str, ...]
    folder: Path

    @classmethod
    def of(cls, row: Row, recipe: str, fold: int, args: argparse.Namespace) -> "Run":
        cpu, is_supervised = args.scale == "cpu", row.method == "supervised"
        network = (
            "convnet_cifar100-cpu" if cpu else "wrn28-8_cifar100" if row.dataset == "cifar100" else "wrn50-2_nabirds"
        )
        if is_supervised:
            config = f"baselines/supervised_{network}{'-10k' if network == 'wrn28-8_cifar100' else ''}"
        else:
            config = f"hiermatch_plus/fixmatch_{network}" if recipe == "plus" else f"hiermatch/{row.method}_{network}"
        options = [f"split.budget={list(row.budget)}".replace(" ", ""), f"randomness.seed={fold}"]
        options += [f"train_cfg.max_iters={CPU_STEPS}"] * cpu + args.cfg_options
        name = f"{config.replace('/', '-')}_{'-'.join(map(str, row.budget))}_fold{fold}"
        return cls(f"configs/{config}.py", tuple(options), results_folder(args) / name)

    @property
    def arguments(self) -> list[str]:
        return [self.config, "--work-dir", str(self.folder), "--resume", "--cfg-options", *self.options]

    def scores(self) -> dict[str, float] | None:
        path = self.folder / "metrics.json"
        return read_json(path).get("test") if path.exists() else None


def summarise(runs: list[Run], key: str) -> str:
    values = [scores[key] for run in runs if (scores := run.scores())]
    if len(values) < 2:
        return f"{values[0]:.2f}" if values else ""
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values):.2f}"


def write_table(number: int, plan: dict[tuple[Row, str], list[Run]], args: argparse.Namespace) -> None:
    ours = "ours, CPU scale" if args.scale == "cpu" else "ours"
    header = ["Method", "Labels", "Top-1 (paper's)", "Top-5 (paper's)"]
    for recipe in args.recipes:
        header += [f"{RECIPES[recipe]} top-1 ({ours})", "Top-5", "Folds"]
    lines = []
    for row in (row for row in ROWS if row.table == number):
        lines.append([row.method, row.budget_text, row.top1, row.top5])
        for runs in (plan.get((row, recipe), []) for recipe in args.recipes):
            lines[-1] += [
                summarise(runs, "top1"),
                summarise(runs, "top5"),
                str(sum(bool(run.scores()) for run in runs) or ""),
            ]
    note = f" Ours is a small ConvNet trained for {CPU_STEPS:,} steps, not the paper's setting." * (args.scale == "cpu")
    note += f" Options: {' '.join(args.cfg_options)}." * bool(args.cfg_options)
    cells = "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *lines))
    path = results_folder(args) / f"table{number}.md"
    output(path, args).write(f"Table {number}.{note}\n\n{cells}".encode())
    write_csv(output(path.with_suffix(".csv"), args), header, lines)
    print(path.read_text(encoding="utf-8"))


def plot(plan: dict[tuple[Row, str], list[Run]], args: argparse.Namespace) -> None:
    """Accuracy against fine labels: with coarse labels making up 10,000, and with none added."""
    figure = Figure(figsize=(6.4, 3.9), layout="constrained")
    axes = figure.subplots()
    for colour, recipe in enumerate(args.recipes):
        means = {
            row.budget: statistics.mean(values)
            for (row, its_recipe), runs in plan.items()
            if its_recipe == recipe and row.method == "mixmatch" and row.dataset == "cifar100" and len(row.budget) < 3
            if (values := [scores["top1"] for run in runs if (scores := run.scores())])
        }
        topped_up = sorted(
            (budget[0], top1) for budget, top1 in means.items() if sum(budget) == 10_000 and 0 not in budget
        )
        alone = sorted((budget[0], top1) for budget, top1 in means.items() if budget[1:] == (0,))
        for points, style, label in (
            (topped_up, "o-", "coarse labels make up 10,000"),
            (alone, "x", "no coarse labels added"),
        ):
            if points:
                axes.plot(*zip(*points, strict=True), style, color=f"C{colour}", label=f"{RECIPES[recipe]}, {label}")
    scale = f"small ConvNet, {CPU_STEPS:,} steps" if args.scale == "cpu" else "WRN-28-8"
    axes.set(xlabel="fine labels", ylabel="test top-1 (%)", title=f"CIFAR-100, {scale}")
    axes.spines[["top", "right"]].set_visible(False)
    if axes.lines:
        figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=8)
    with output(args.plot, args).open() as file:
        figure.savefig(file, format=args.plot.suffix[1:] or None, dpi=130)


def main(args: argparse.Namespace) -> int:
    tables = sorted({row.table for row in ROWS}) if "all" in args.tables else list(map(int, args.tables))
    rows = [row for row in ROWS if row.table in tables and (args.scale == "paper" or row.dataset == "cifar100")]
    require(rows, "--scale cpu covers only the CIFAR-100 tables: 1 to 4, and 7.")
    plan = {
        (row, recipe): [Run.of(row, recipe, fold, args) for fold in range(args.folds)]
        for row in rows
        for recipe in args.recipes
        if recipe == "hiermatch" or row.method != "supervised"
    }
    budgets = {row.budget_text.replace(" ", "") for row in rows}
    wanted = {text.replace(" ", "") for text in args.rows} or budgets
    require(wanted <= budgets, f"--rows must be among: {' '.join(sorted(budgets))}")
    chosen = (run for (row, _), runs in plan.items() if row.budget_text.replace(" ", "") in wanted for run in runs)
    failed = 0
    if args.plot:
        output(args.plot, args).check()
    for run in [run for run in dict.fromkeys(chosen) if not run.scores() and not args.no_run]:
        if args.print_commands:
            print(shlex.join(["python", "tools/train.py", *run.arguments]))
            continue
        code = subprocess.run(
            [sys.executable, Path(__file__).with_name("train.py"), *run.arguments], stdout=sys.stderr
        ).returncode
        if code in (130, 143):
            return code
        failed += bool(code)
    if not args.print_commands:
        for number in dict.fromkeys(row.table for row in rows):
            write_table(number, plan, args)
        if args.plot:
            plot(plan, args)
    require(not failed, f"{failed} run(s) failed. The same command resumes them.")
    return 0


if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=[*"1234567", "all"], metavar="TABLE", help="1 to 7, or all")
    parser.add_argument(
        "--scale", choices=("paper", "cpu"), default="paper", help="cpu: a small ConvNet, a short schedule"
    )
    parser.add_argument("--recipes", nargs="+", choices=list(RECIPES), default=["hiermatch"], help="default: hiermatch")
    parser.add_argument("--rows", nargs="+", default=[], metavar="BUDGET", help="run only these, such as '(8k,2k,-)'")
    parser.add_argument("--folds", type=count, default=3, help="label folds (default: 3)")
    parser.add_argument(
        "--work-dir", type=Path, default=Path("work_dirs/reproduce"), help="default: work_dirs/reproduce"
    )
    parser.add_argument("--print-commands", action="store_true", help="print the runs that are left, for a cluster")
    parser.add_argument("--no-run", action="store_true", help="only make the tables")
    parser.add_argument("--plot", type=Path, metavar="FILE.png", help="draw accuracy against fine labels")
    add_overwrite(parser)
    add_config_options(parser)
    arguments = parser.parse_args()
    sys.exit(run_safely(lambda: main(arguments)))
