"""Write a model as one ONNX file, with its normalisation, class names and thresholds."""

import argparse

from hiermatch_mm.cli.arguments import add_accuracy, add_model, model_path
from hiermatch_mm.cli.command import add_overwrite
from hiermatch_mm.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--out", required=True, metavar="FILE.onnx", help="the file to write")
    add_overwrite(parser)
    add_accuracy(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis import export

    require(args.out.lower().endswith(".onnx"), "--out must name an .onnx file.")
    difference = export(
        model_path(args), args.out, accuracy=args.accuracy, closed_set=args.closed_set, overwrite=args.overwrite
    )
    print(f"Wrote {args.out}. In ONNX Runtime, its results are within {difference:.0e} of PyTorch's.")
