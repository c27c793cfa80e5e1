"""Score a checkpoint on a config's test images."""

import argparse
import pickle
from pathlib import Path
from typing import Any

from hiermatch_mm.cli.command import add_config_options, add_device, add_launcher, add_overwrite, config_options
from hiermatch_mm.cli.sharing import launched
from hiermatch_mm.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="the config file")
    parser.add_argument("checkpoint", help="best.pth or an iter_N.pth")
    parser.add_argument("--work-dir", help="the folder for the log (default: work_dirs/<config name>)")
    parser.add_argument("--out", type=Path, help="the file to write")
    parser.add_argument(
        "--out-item",
        choices=("metrics", "pred"),
        help="the metrics as JSON (the default), or a prediction per image as .json or .pkl",
    )
    add_overwrite(parser)
    add_device(parser)
    parser.add_argument("--amp", action="store_true", help="run the backbone in bfloat16, on hardware that has it")
    add_config_options(parser)
    add_launcher(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.config import load_config

    flags = {"work_dir": args.work_dir, "launcher": args.launcher, "model.amp": args.amp, "device": args.device}
    options = config_options(args.cfg_options) | {key: value for key, value in flags.items() if value}
    cfg = load_config(args.config, options)
    launched(lambda: _test(cfg, args), cfg)


def _test(cfg: Any, args: argparse.Namespace) -> None:
    from mmengine.dist import is_main_process

    from hiermatch_mm.apis import test
    from hiermatch_mm.apis.run import as_lists
    from hiermatch_mm.artifacts.inputs import files_named
    from hiermatch_mm.files import to_json
    from hiermatch_mm.outputs import Output
    from hiermatch_mm.reports.tables import print_scores

    out = Output(args.out, "test", [args.checkpoint, *files_named(cfg)], args.overwrite).check() if args.out else None
    require(out or not args.out_item, "--out-item needs --out.")
    predictions: list[dict[str, Any]] | None = [] if args.out_item == "pred" else None
    metrics = test(cfg, args.checkpoint, predictions)
    if is_main_process():
        print_scores({"test": metrics})
        if out:
            plain = metrics if predictions is None else list(map(as_lists, predictions))
            is_pickle = args.out.suffix.lower() in (".pkl", ".pickle")
            out.write(pickle.dumps(predictions or metrics) if is_pickle else to_json(plain, None if predictions else 2))
