"""A small stand-in for CIFAR-100, in the official layout."""

import pickle

import numpy as np

from hiermatch_mm.datasets.cifar100_taxonomy import CIFAR100_HIERARCHY


def write_cifar(root, per_class=4, protocol=4):
    folder = root / "cifar-100-python"
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    contents = {"meta": {"fine_label_names": sorted(CIFAR100_HIERARCHY.names[-1])}}
    for part, size in (("train", per_class), ("test", 1)):
        labels = rng.permutation(np.repeat(np.arange(100), size)).tolist()
        contents[part] = {"data": rng.integers(256, size=(len(labels), 3072), dtype=np.uint8), "fine_labels": labels}
    for name, content in contents.items():
        (folder / name).write_bytes(pickle.dumps(content, protocol))
    return contents
