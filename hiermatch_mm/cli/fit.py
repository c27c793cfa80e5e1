"""Train a model on your photos and labels."""

import argparse

from hiermatch_mm.cli.arguments import add_labels, reading
from hiermatch_mm.cli.command import add_config_options, add_device, config_options, count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labels(parser, taxonomy=True)
    parser.add_argument("--out", required=True, metavar="DIR", help="the model folder to write")
    parser.add_argument("--overwrite", action="store_true", help="replace the model that is there")
    parser.add_argument("--resume", action="store_true", help="continue a fit that was stopped")
    group = parser.add_argument_group("training")
    group.add_argument(
        "--recipe",
        default="frozen",
        help="frozen (the default; quick on a laptop), finetune, scratch (downloads nothing), or a config file",
    )
    group.add_argument(
        "--backbone",
        metavar="NAME",
        help="one model in place of the recipe's, such as timm/vit_small_patch14_dinov2 (small and quick), "
        "hf-hub:imageomics/bioclip, mmpretrain/resnet18_8xb32_in1k or a local folder",
    )
    group.add_argument("--weights", metavar="FILE", help="a local file with the backbone's weights")
    group.add_argument("--image-size", type=count, metavar="PIXELS", help="the side that images are resized to")
    group.add_argument("--steps", type=count, metavar="N", help="training steps, for finetune and scratch")
    group.add_argument("--seed", type=int, metavar="N", help="default: 0")
    group.add_argument("--amp", action="store_true", help="run a trained backbone in bfloat16; frozen needs no flag")
    add_device(parser)
    add_config_options(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis import fit
    from hiermatch_mm.artifacts.checkpoint import read_checkpoint
    from hiermatch_mm.artifacts.model_folder import ModelFolder
    from hiermatch_mm.files import read_json
    from hiermatch_mm.reports.evidence import describe_evidence
    from hiermatch_mm.reports.summary import summarise

    names = ("recipe", "backbone", "weights", "image_size", "steps", "seed", "amp", "resume", "overwrite", "device")
    options = config_options(args.cfg_options)
    path = fit(
        args.labels, args.out, options=options, **reading(args), **{name: getattr(args, name) for name in names}
    ).path
    checkpoint = read_checkpoint(path)
    lines = summarise(checkpoint, read_json(ModelFolder(path.parent).metrics).get("test"))
    if "evidence" in checkpoint["meta"]:
        lines.append(describe_evidence(checkpoint["meta"]))
    levels = " > ".join(checkpoint["meta"]["hierarchy"]["levels"])
    print("", *lines, f"The model is in {args.out}. Its levels are {levels}. Open report.html there.", sep="\n")
