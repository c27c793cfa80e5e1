"""Write CIFAR-100 as a practitioner might hold it: PNG files in class folders, labelled to mixed depths."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from hiermatch_mm.datasets import CIFAR100, LabelSplit, SplitSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data-root", default="data/cifar100")
    args = parser.parse_args()
    if args.out.exists() and any(args.out.iterdir()):
        parser.error(f"{args.out} is not empty.")
    data = CIFAR100(args.data_root).load()
    data = LabelSplit.choose(data, SplitSettings((2500, 7500)), seed=0).apply(data)
    train = data.train.take(np.concatenate([data.train.labels.labelled(0), data.train.labels.unlabelled(0)[:5000]]))
    for name, part in (("train", train), ("test", data.test)):
        assert part is not None
        for row, image in enumerate(part.images.load(part.indices).permute(0, 2, 3, 1).numpy()):
            folder = args.out.joinpath(name, *part.labels.path(row))
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{row}.png")


if __name__ == "__main__":
    main()
