"""Time `hiermatch fit`, `suggest` and `audit` on a large synthetic collection whose features are already stored.

Each runs as its own process. The encoders are stand-ins, so no time or memory goes to their weights.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from itertools import accumulate, pairwise
from pathlib import Path

from hiermatch_mm.cli.command import Parser, count, run_safely
from hiermatch_mm.config import load_config
from hiermatch_mm.encoders.loaded import LoadedEncoders
from hiermatch_mm.errors import require
from hiermatch_mm.files import read_json
from hiermatch_mm.labels import read_catalogue
from studies.synthetic import Collection

COMMANDS = {
    "fit": ["labels.csv", "--recipe", "recipe.py", "--out", "model", "--overwrite"],
    "suggest": ["model", "labels.csv", "--out", "todo.csv", "--import", "studies.synthetic"],
    "audit": ["model", "labels.csv", "--out", "doubts.csv", "--import", "studies.synthetic"],
}
_RECIPE = """_base_ = [{base!r}]
custom_imports = dict(imports=["studies.synthetic"])
model = dict(encoders=[dict(backbone=dict(type="StoredOnly", width=n), image_size=4) for n in {widths}])
"""


def prepare(args: argparse.Namespace, folder: Path) -> None:
    base = str(Path("configs/recipes/frozen.py").resolve())
    embedder, catalogue = (
        LoadedEncoders(load_config(base, {"dataset.labels": args.labels})).embedder,
        read_catalogue([args.labels]),
    )
    train = catalogue.take(catalogue.rows("train"))
    spans = [slice(*ends) for ends in pairwise([0, *accumulate(embedder.views)])]
    collection = Collection(embedder.embed(train.images), train.labels.values[:, -1], spans, args.classes)
    os.environ["HIERMATCH_CACHE"] = str(folder / "cache")
    (folder / "recipe.py").write_text(_RECIPE.format(base=base, widths=embedder.views))
    stand_ins = LoadedEncoders(load_config(folder / "recipe.py", {"dataset.labels": "labels.csv"}))
    print(f"The nearest class mean gets {collection.write(folder, args.photos, stand_ins):.1f}%.", flush=True)


def measure(command: str, folder: Path) -> None:
    start, tools = time.monotonic(), str(Path(__file__).resolve().parent)
    variables = os.environ | {"PYTHONPATH": tools, "HIERMATCH_CACHE": str(folder / "cache")}
    line = [sys.executable, "-m", "hiermatch_mm", command, *COMMANDS[command]]
    _, status, usage = os.wait4(subprocess.Popen(line, cwd=folder, env=variables, stdout=subprocess.DEVNULL).pid, 0)
    require(status == 0, f"`hiermatch {command}` failed.")
    print(f"{command}: {time.monotonic() - start:.0f} s, {usage.ru_maxrss / 2**20:.1f} GB", flush=True)
    if command == "fit":
        metrics = read_json(folder / "model/metrics.json")
        print(f"  Its score is {metrics['val']['top1']:.1f}%, and it gets {metrics['test']['top1']:.1f}%.", flush=True)


def run(args: argparse.Namespace) -> None:
    require(args.photos >= 10 * args.classes, "Give at least ten photos for each class.")
    with tempfile.TemporaryDirectory(dir=".") as temporary:
        folder = Path(args.keep or temporary).resolve()
        folder.mkdir(exist_ok=True)
        if not (folder / "labels.csv").exists():
            # In a process of its own: a child's peak memory starts at its parent's.
            maker = multiprocessing.get_context("spawn").Process(target=prepare, args=(args, folder))
            maker.start()
            maker.join()
            require(maker.exitcode == 0, "The collection could not be made.")
        for command in args.commands:
            measure(command, folder)


def parser() -> Parser:
    parser = Parser(description=__doc__)
    parser.add_argument("labels", help="a fully labelled set of real photos, whose features the collection imitates")
    parser.add_argument("--photos", type=count, default=100_000, help="default: 100,000")
    parser.add_argument("--classes", type=count, default=1000, help="default: 1,000")
    parser.add_argument("--commands", nargs="*", choices=COMMANDS, default=list(COMMANDS), help="default: all")
    parser.add_argument("--keep", metavar="DIR", help="make the collection there, or use the one that is there")
    return parser


if __name__ == "__main__":
    arguments = parser().parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
