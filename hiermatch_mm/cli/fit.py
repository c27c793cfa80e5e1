"""Train a model on your photos and labels."""

import argparse

from hiermatch_mm.cli.arguments import add_encoder, add_labels, reading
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
    add_encoder(group)
    group.add_argument("--steps", type=count, metavar="N", help="training steps, for finetune and scratch")
    group.add_argument("--seed", type=int, metavar="N", help="default: 0")
    group.add_argument("--amp", action="store_true", help="run a trained backbone in bfloat16, on hardware that has it")
    add_device(parser)
    add_config_options(parser)


def run(args: argparse.Namespace) -> None:
    from hiermatch_mm.apis.fitting import describe_fit, fit
    from hiermatch_mm.engine.allocator import keep_freed_memory

    keep_freed_memory()
    names = ("recipe", "backbone", "weights", "image_size", "steps", "seed", "amp", "resume", "overwrite", "device")
    options = config_options(args.cfg_options)
    settings = {name: getattr(args, name) for name in names}
    model = fit(args.labels, args.out, options=options, **reading(args), **settings)
    where = f"The model is in {args.out}. Its levels are {' > '.join(model.levels)}. Open report.html there."
    print("", *describe_fit(model), where, sep="\n")
