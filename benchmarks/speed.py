"""Time a training step against Algorithm 1 in plain PyTorch, on this machine's CPU or GPU.

Every contender computes in the config's precision. For float32, add --cfg-options cpu.amp=False gpu.amp=False.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from rich import box
from rich.console import Console
from rich.table import Table

from contenders import baseline, feeding, ours, parts, peer
from contenders.turns import Timing, precision, take_turns
from hiermatch_mm import fit
from hiermatch_mm.cli.command import Parser, add_config_options, config_options, count, run_safely
from hiermatch_mm.config import CONFIGS, load_config
from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.errors import require
from hiermatch_mm.labels.locate import walk_images
from hiermatch_mm.progress import decoding_threads

SUITES = ("fixmatch", "mixmatch", "levels", "convnet", "views", "photos", "feeding")
GPU = torch.cuda.is_available()
FED = 4096 if GPU else 32  # photos


def config(name: str, args: argparse.Namespace) -> dict[str, Any]:
    width = {"model.backbone.width": args.width} if "wrn" in name else {}
    cfg = load_config(CONFIGS / f"hiermatch/{name}.py", width | config_options(args.cfg_options))
    load_data(cfg)  # any download or complaint happens here, and not in a contender
    return cfg.to_dict()


def measure(suite: str, paper: dict[str, Any], args: argparse.Namespace) -> dict[str, Timing]:
    """The other contenders of a suite are compared with its first."""
    turns = partial(take_turns, rounds=args.rounds, steps=20 if GPU else 1)
    if suite == "levels":
        three = config("fixmatch_wrn28-8_cifar100-3level", args)
        return turns({"two_levels": partial(ours.whole_step, paper), "three_levels": partial(ours.whole_step, three)})
    if suite == "convnet":
        small = config("fixmatch_convnet_cifar100-cpu", args)
        return turns(
            {"network_only": partial(ours.network_only, small), "step": partial(ours.whole_step, small)}, steps=50
        )
    if suite == "views":
        views = {"batched": partial(parts.batched_views, paper), "pillow": partial(parts.pillow_views, paper)}
        return turns(views, steps=10, threads=1)
    if suite in ("photos", "feeding"):
        with tempfile.TemporaryDirectory() as os.environ["HIERMATCH_CACHE"]:
            folder = Path(os.environ["HIERMATCH_CACHE"])
            parts.write_photos(paper, folder)
            photos = list(islice(walk_images(args.photos or str(folder / "photos"), Counter()), parts.PHOTOS))
            require(photos, f"There are no images in {args.photos}.")
            if suite == "feeding":
                photos = list(islice(cycle(photos), FED))
                steps = (feeding.encoders_only, feeding.both, feeding.decoding_only)
                return turns({step.__name__: partial(step, photos) for step in steps}, steps=1)
            fit(folder / "labelled", folder / "model", backbone=parts.ENCODER)
            ways = {
                "predict": partial(parts.prediction, folder / "model", photos),
                "plain_timm": partial(parts.plain_timm, photos, False),
                "plain_timm_16_bits": partial(parts.plain_timm, photos, True),
            }
            return turns(ways, steps=1)
    # In heats, because all of them at once would not fit in 24 GB. Our step runs in each.
    heats = [
        {"network_only": partial(ours.network_only, paper), "baseline": partial(baseline.plain, paper, False)},
        {"baseline_channels_last": partial(baseline.plain, paper, True)},
    ]
    if args.semilearn and suite == "fixmatch":
        heats.append({"semilearn": partial(peer.flat_fixmatch, paper, args.semilearn)})
    timings = {"step": Timing()}
    for heat in heats:
        found = turns({"step": partial(ours.whole_step, paper), **heat})
        step = found.pop("step")
        timings |= found | {"step": Timing(timings["step"].milliseconds + step.milliseconds, step.peak_megabytes)}
    return timings


@cache
def matrix_rate(dtype: torch.dtype, rounds: int) -> float:
    """Return the GFLOP/s of the quicker way to multiply matrices."""
    products = take_turns({str(way): partial(ours.matrix_product, way, dtype) for way in (False, True)}, rounds, 5)
    return 2 * ours.SIDE**3 / min(timing.median for timing in products.values()) / 1e6


def run(args: argparse.Namespace) -> None:
    timings: dict[str, dict[str, Timing]] = {}
    results: dict[str, dict[str, Any]] = {}
    machine: dict[str, Any] = {
        "device": torch.cuda.get_device_name() if GPU else f"CPU, {torch.get_num_threads()} threads"
    }
    lines = [machine["device"]]
    for suite in dict.fromkeys(args.suites):
        paper = config(f"{'mixmatch' if suite == 'mixmatch' else 'fixmatch'}_wrn28-8_cifar100", args)
        found = timings[suite] = measure(suite, paper, args)
        results[suite] = {
            f"{name}_{key}": value
            for name, timing in found.items()
            for key, value in {
                "ms": timing.median,
                "all_ms": timing.milliseconds,
                "peak_mb": timing.peak_megabytes,
            }.items()
        }
        if suite == "feeding":
            busy = results[suite]["busy"] = found["encoders_only"].median / found["both"].median
            rates = {name: 1000 * FED / timing.median for name, timing in found.items()}
            lines.append(
                f"Embedding reaches {busy:.0%} of the encoders' own {rates['encoders_only']:,.1f} photos a second. "
                f"Decoding alone does {rates['decoding_only']:,.0f} on {decoding_threads()} threads"
                + (", and starves them." if rates["decoding_only"] < rates["encoders_only"] else ".")
            )
        if suite in ("fixmatch", "mixmatch"):
            dtype = precision(paper)
            machine["precision"] = str(dtype).removeprefix("torch.")
            rate = machine["matmul_gflops"] = matrix_rate(dtype, args.rounds)
            share = results[suite]["share_of_matmul"] = ours.operations(paper) / found["step"].median / 1e6 / rate
            lines.append(
                f"The {suite} step reaches {share:.0%} of the matrix-product rate of {rate:,.0f} GFLOP/s "
                f"in {machine['precision']}, the precision of every contender."
            )
    if args.json:
        print(json.dumps(results | {"machine": machine}))
        return
    table = Table("Suite", "Contender", "Median ms", "Range", "Ratio", "Peak MB", box=box.SIMPLE_HEAD)
    for suite, found in timings.items():
        first = next(iter(found.values())).median
        for name, timing in found.items():
            spread = f"{min(timing.milliseconds):,.1f}-{max(timing.milliseconds):,.1f}"
            table.add_row(
                suite,
                name,
                f"{timing.median:,.1f}",
                spread,
                f"{timing.median / first:.2f}",
                f"{timing.peak_megabytes:,.0f}",
            )
    Console(width=110).print(table, *lines, sep="\n")


if __name__ == "__main__":
    parser = Parser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES[:2], help="default: fixmatch mixmatch")
    parser.add_argument("--width", type=count, default=2, help="of WRN-28 (default: 2)")
    parser.add_argument("--rounds", type=count, default=3, help="timed turns per contender (default: 3)")
    parser.add_argument("--semilearn", metavar="DIR", help="also time it; pip install --no-deps --target DIR semilearn")
    parser.add_argument(
        "--photos", metavar="DIR", help="for the photos and feeding suites (default: 3-megapixel mosaics)"
    )
    parser.add_argument("--json", action="store_true", help="print only JSON")
    add_config_options(parser)
    arguments = parser.parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
