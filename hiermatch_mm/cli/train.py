"""Train a model from a config, then test the checkpoint that was best on validation."""

import argparse
from typing import Any

from hiermatch_mm.cli.command import add_config_options, add_device, add_launcher, config_options
from hiermatch_mm.cli.sharing import launched
from hiermatch_mm.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="the config file")
    parser.add_argument("--work-dir", help="the folder for logs and checkpoints (default: work_dirs/<config name>)")
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="PATH",
        help="continue from this checkpoint, or from the work folder's newest if it has one",
    )
    parser.add_argument("--amp", action="store_true", help="run the backbone in bfloat16, on hardware that has it")
    parser.add_argument("--no-validate", action="store_true", help="skip validation and the final test")
    parser.add_argument("--auto-scale-lr", action="store_true", help="scale the learning rate with the global batch")
    add_device(parser)
    parser.add_argument(
        "--seeds", nargs="+", type=int, metavar="N", help="run once with each seed, and print the mean and spread"
    )
    add_config_options(parser)
    add_launcher(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.config import load_config

    flags = {
        "work_dir": args.work_dir,
        "launcher": args.launcher,
        "resume": args.resume == "auto" or args.resume,
        "model.amp": args.amp,
        "device": args.device,
        "auto_scale_lr.enable": args.auto_scale_lr,
    }
    options = {key: value for key, value in flags.items() if value}
    cfg = load_config(args.config, config_options(args.cfg_options) | options)
    launched(lambda: _train(cfg, args), cfg)


def _train(cfg: Any, args: argparse.Namespace) -> None:
    from mmengine.dist import is_main_process

    from hiermatch_mm.apis import train, train_seeds
    from hiermatch_mm.reports.tables import print_scores, print_seeds

    if args.seeds:
        require(
            not args.no_validate and args.resume in (None, "auto"), "--seeds takes no --no-validate, or checkpoint."
        )
        summary = train_seeds(cfg, args.seeds)
        if is_main_process():
            print_seeds(summary)
        return
    metrics = train(cfg, validate=not args.no_validate)
    if is_main_process():
        print_scores({part: metrics[part] for part in ("val", "test") if part in metrics})
        print(
            f"Trained for {metrics['train_seconds']:.0f} s. Checkpoints and metrics.json are in {metrics['work_dir']}"
        )
