"""Draw a config's training batches: the images, their views and their labels."""

import argparse
from pathlib import Path

from hiermatch_mm.cli.command import add_config_options, add_overwrite, config_options, count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="the config file")
    parser.add_argument("-o", "--output-dir", type=Path, help="default: work_dirs/<config name>/browse")
    parser.add_argument("-n", "--show-number", type=count, default=8, help="images of each kind (default: 8)")
    parser.add_argument("--batches", type=count, default=1, help="batches to draw, a picture each (default: 1)")
    parser.add_argument("--not-show", action="store_true", help="accepted as in OpenMMLab; no window is ever opened")
    add_overwrite(parser)
    add_config_options(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis.browse import browse
    from hiermatch_mm.config import load_config

    cfg = load_config(args.config, config_options(args.cfg_options))
    folder = args.output_dir or Path("work_dirs", Path(args.config).stem, "browse")
    for path in browse(cfg, folder, args.batches, args.show_number, args.overwrite):
        print(f"Wrote {path}")
