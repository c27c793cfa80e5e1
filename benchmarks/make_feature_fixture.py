"""Write the real features with which the tests notice a loss of accuracy: 128 components of each view, a byte each."""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch

from hiermatch_mm.cli.command import Parser, run_safely
from studies.sets import add_set_arguments, load_sets
from studies.situations import padded

_COMPONENTS, _CLASSES = 128, 600


def run(args: argparse.Namespace) -> None:
    loaded, sets = load_sets(args)
    for photos in sets:
        tree = padded(photos.truth.hierarchy, _CLASSES)
        ((view, names),) = loaded.fitter_for(tree, {}).names.items()
        views = torch.cat([photos.train, photos.val[0]]).split(list(photos.fitter.views), dim=1)
        axes = [torch.linalg.svd(part, full_matrices=False).Vh[:_COMPONENTS].T for part in views]
        features = torch.cat(list(map(torch.matmul, views, axes)), dim=1).numpy()
        centre = features.mean(axis=0)
        steps = np.abs(features - centre).max(axis=0) / 127
        np.savez_compressed(
            Path(args.out, f"{photos.name}.npz"),
            codes=np.rint((features - centre) / steps).astype(np.int8),
            centre=centre,
            steps=steps,
            paths=[labels.path(row) for labels in (photos.truth, photos.val[1]) for row in range(len(labels))],
            training=len(photos.train),
            classes=tree.paths[-1],
            names=(names @ axes[int(view)]).half().numpy(),
        )


if __name__ == "__main__":
    parser = Parser(description=__doc__)
    add_set_arguments(parser)
    parser.add_argument("--out", default="tests/fixtures/features", metavar="DIR")
    arguments = parser.parse_args()
    sys.exit(run_safely(lambda: run(arguments)))
