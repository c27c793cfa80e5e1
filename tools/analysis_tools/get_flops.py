"""Count a config's parameters, and the multiply-adds of its convolutions and matrix products for one test image."""

import argparse
import sys

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from hiermatch_mm.apis.run import idle_runner
from hiermatch_mm.cli.command import add_config_options, config_options, run_tool
from hiermatch_mm.config import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="the config file")
    add_config_options(parser)


def run(args: argparse.Namespace) -> None:
    with idle_runner(load_config(args.config, config_options(args.cfg_options))) as runner:
        model = runner.module.eval()
        inputs = model.data_preprocessor.for_test(torch.zeros(1, *model.image_shape, dtype=torch.uint8))
        # mmengine's counter would pass over fused attention.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            model.classifier(inputs)
    parameters = list(model.classifier.parameters())
    print(f"Input: {' x '.join(map(str, inputs.shape[1:]))}")
    print(f"Multiply-adds, which OpenMMLab's tables call FLOPs: {counter.get_total_flops() // 2:,}")
    print(f"Parameters: {sum(parameter.numel() for parameter in parameters):,}")
    print(f"Trained parameters: {sum(parameter.numel() for parameter in parameters if parameter.requires_grad):,}")


if __name__ == "__main__":
    sys.exit(run_tool(sys.modules[__name__]))
