"""Train an image classifier from labels at any level of a class hierarchy."""

import sys
from collections.abc import Sequence
from functools import partial

from hiermatch_mm import __version__
from hiermatch_mm.cli import (
    audit,
    calibrate,
    check,
    evaluate,
    export,
    fit,
    label,
    predict,
    report,
    suggest,
    test,
    train,
)
from hiermatch_mm.cli.command import Parser, run_safely
from hiermatch_mm.cli.sharing import shared
from hiermatch_mm.errors import AmbiguousError, HierMatchError, did_you_mean

COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (check, label, fit, predict, evaluate, calibrate, report, suggest, audit, export, train, test)
}
_EMBEDDING = ("fit", "predict", "evaluate", "calibrate", "suggest", "audit")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    parser = Parser(prog="hiermatch", description=__doc__, epilog="Start with: hiermatch check labels.csv")
    parser.add_argument("--version", action="version", version=f"hiermatch-mm {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    if argv and argv[0] not in COMMANDS and not argv[0].startswith("-"):
        parser.error(f"there is no command '{argv[0]}'. {did_you_mean(argv[0], COMMANDS)}")
    args = parser.parse_args(argv or ["--help"])

    def command() -> int | None:
        try:
            return COMMANDS[args.command].run(args)
        except AmbiguousError as error:
            if "labels" not in args:  # a config holds them
                raise
            raise HierMatchError(error.with_commands(["hiermatch", *argv])) from error

    return run_safely(partial(shared, command, args.device) if args.command in _EMBEDDING else command)
