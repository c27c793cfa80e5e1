"""Write a model as one ONNX file, with its normalisation and class names."""

import argparse

from hiermatch_mm.cli.arguments import add_model, model_path
from hiermatch_mm.cli.command import add_overwrite
from hiermatch_mm.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("--out", required=True, metavar="FILE.onnx", help="the file to write")
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis import export

    require(args.out.lower().endswith(".onnx"), "--out must name an .onnx file.")
    difference = export(model_path(args), args.out, overwrite=args.overwrite)
    print(f"Wrote {args.out}. In ONNX Runtime, its probabilities are within {difference:.0e} of PyTorch's.")
