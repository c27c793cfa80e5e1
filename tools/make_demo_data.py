"""Rebuild the Fashion-MNIST subset that ships in the package: the first images of each class."""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np

from hiermatch_mm.datasets.fashion_mnist import SUBSET


def read_idx(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds Fashion-MNIST's four *-ubyte.gz files")
    folder = parser.parse_args().folder
    arrays: dict[str, Any] = {}
    for part, prefix, per_class in (("train", "train", 600), ("test", "t10k", 200)):
        images = read_idx(folder / f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
        labels = read_idx(folder / f"{prefix}-labels-idx1-ubyte.gz", 8)
        rows = np.sort(np.concatenate([np.flatnonzero(labels == label)[:per_class] for label in range(10)]))
        arrays |= {f"{part}_images": images[rows], f"{part}_labels": labels[rows]}
    np.savez_compressed(SUBSET, **arrays)


if __name__ == "__main__":
    main()
