"""Arguments that several of the practitioner's commands share."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from hiermatch_mm.cli.command import count
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.outputs import Output


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_labels(
    parser: argparse.ArgumentParser, taxonomy: bool = False, skipping: bool = True, optional: bool = False
) -> None:
    parser.add_argument(
        "labels",
        nargs="*" if optional else "+",
        metavar="LABELS",
        help="label tables, the exports of other tools, or nested class folders",
    )
    group = parser.add_argument_group("reading labels")
    group.add_argument("--images", metavar="DIR", help="where relative paths start; other images there are unlabelled")
    if taxonomy:
        group.add_argument("--taxonomy", metavar="FILE", help="a table of all classes, which labels must agree with")
    group.add_argument("--levels", type=_names, metavar="A,B,C", help="the levels, coarse to fine")
    group.add_argument(
        "--unknown", type=_names, metavar="A,B", help="the words for 'not known', in place of NA, ?, sp., ..."
    )
    group.add_argument("--group", metavar="COLUMN", help="says which photos were taken together (default: group)")
    group.add_argument("--image-path", metavar="TEMPLATE", help="builds a photo's path from columns: '{site}/{file}'")
    group.add_argument("--rename", metavar="FILE", help="a table of old and new names, for synonyms and merges")
    group.add_argument(
        "--folders",
        metavar="AS",
        help="how to read a folder: classes, sites (above the classes), keywords, keywords:ROOT or unlabelled",
    )
    if skipping:
        group.add_argument("--skip-bad-images", action="store_true", help="leave out images that cannot be read")


def reading(args: argparse.Namespace) -> dict[str, Any]:
    names = ("images", "taxonomy", "levels", "unknown", "group", "image_path", "rename", "folders", "skip_bad_images")
    return {name: getattr(args, name) for name in names if name in args}


def add_encoder(group: Any) -> None:
    group.add_argument(
        "--backbone",
        metavar="NAME",
        help="one model in place of the recipe's, such as timm/vit_small_patch14_dinov2 (small and quick), "
        "hf-hub:imageomics/bioclip, mmpretrain/resnet18_8xb32_in1k or a local folder",
    )
    group.add_argument("--weights", metavar="FILE", help="a local file with the backbone's weights")
    group.add_argument("--image-size", type=count, metavar="PIXELS", help="the side that images are resized to")


def add_model(parser: argparse.ArgumentParser, kinds: str = "a model folder, a work folder or a checkpoint") -> None:
    parser.add_argument("model", metavar="MODEL", help=kinds)
    parser.add_argument(
        "--import", dest="modules", action="append", default=[], metavar="MODULE", help="registers parts of your own"
    )


def model_path(args: argparse.Namespace) -> str:
    """Get this process ready to run the model, and return its path."""
    from hiermatch_mm.engine.allocator import keep_freed_memory

    keep_freed_memory()
    for module in args.modules:
        sys.path.append(".")
        try:
            import_module(module)
        except ImportError as error:
            raise HierMatchError(f"Cannot import {module}: {error}.") from error
    return args.model


def table_output(args: argparse.Namespace, inputs: Sequence[str], suffixes: Sequence[str] = (".csv",)) -> Output:
    """The table that `--out` names, once it is known that the command may write it."""
    require(args.out.suffix.lower() in suffixes, f"--out must name a {' or '.join(suffixes)} file.")
    inputs = [*inputs, *filter(None, [getattr(args, "rename", None)])]
    return Output(args.out, args.command, [args.model, *inputs], args.overwrite).check()


def add_accuracy(parser: argparse.ArgumentParser, closed_set: bool = True) -> None:
    parser.add_argument(
        "--accuracy", type=float, default=0.9, metavar="SHARE", help="how often answers should be right (default: 0.9)"
    )
    if closed_set:
        parser.add_argument(
            "--closed-set", action="store_true", help="every photo is of a known class: withhold no answer for novelty"
        )
