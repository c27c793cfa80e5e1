"""Label photos in the browser, while a model learns from each label."""

import argparse
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

from hiermatch_mm.cli.arguments import add_encoder, add_labels, reading
from hiermatch_mm.cli.command import add_config_options, add_device, config_options
from hiermatch_mm.errors import command_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labels(parser, taxonomy=True, skipping=False)
    parser.add_argument(
        "--out", required=True, type=Path, metavar="FILE.csv", help="the new labels; a later run goes on"
    )
    parser.add_argument("--model", type=Path, metavar="DIR", help="where the page writes a model (default: FILE_model)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    add_encoder(parser.add_argument_group("the model"))
    add_device(parser)
    add_config_options(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.web.page import open_page
    from hiermatch_mm.web.server import serve

    def announce(address: str) -> None:
        print(f"Label at {address}\nEach decision is saved in {args.out} at once. Ctrl-C stops.", flush=True)
        if not args.no_browser:  # a browser in the terminal would block
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    settings = {name: getattr(args, name) for name in ("backbone", "weights", "image_size", "device")}
    options = config_options(args.cfg_options)
    with open_page(args.labels, args.out, args.model, reading(args), options=options, **settings) as page:
        with suppress(KeyboardInterrupt):
            serve(page, args.port, announce)
        if count := len(page.session.ledger.rows):
            given = {
                f"--{name.replace('_', '-')}": value for name, value in (reading(args) | settings).items() if value
            }
            flags = [str(word) for flag, value in given.items() for word in (flag, _joined(value))]
            command = command_line(["hiermatch", "fit", *args.labels, str(args.out), *flags, "--out", "model"])
            print(f"\n{args.out} has decisions on {count:,} photos. To train on them:\n  {command}")


def _joined(value: object) -> object:
    return ",".join(value) if isinstance(value, list) else value
