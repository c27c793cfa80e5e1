"""Flat FixMatch in semilearn (USB), on the same data and batch sizes.

Its training loop moves every batch to CUDA, so this calls the parts of that loop instead: its
dataset, RandAugment, WRN, `train_step`, and its hooks for the optimizer and EMA.
"""

import multiprocessing
import sys
from collections.abc import Iterator
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch
from mmengine.config import Config
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms

from contenders.turns import Serve, precision
from hiermatch_mm.datasets.loading import load_data

# It imports these for text, audio, satellite images and logging, none of which a step uses.
_UNUSED = (
    *("aim", "wandb", "torchaudio", "skimage", "skimage.io", "skimage.util", "progress", "progress.bar", "ruamel"),
    *("ruamel.yaml", "transformers", "transformers.data", "transformers.file_utils"),
    "transformers.tokenization_utils_base",
)


def flat_fixmatch(cfg: dict[str, Any], folder: str, serve: Serve) -> None:
    """`folder` is where `pip install --no-deps --target` put semilearn."""
    sys.path.insert(0, folder)
    sys.modules.update(dict.fromkeys(_UNUSED, MagicMock()))
    import semilearn
    from semilearn.datasets.augmentation import RandAugment

    gpu = torch.cuda.is_available()
    device, net = "cuda" if gpu else "cpu", f"wrn_28_{cfg['model']['backbone']['width']}"
    settings = {"algorithm": "fixmatch", "net": net, "dataset": "none", "num_classes": 100, "num_train_iter": 10**6}
    args = semilearn.get_config(settings | {"amp": False, "use_cat": True, "ema_m": 0.999, "distributed": False})
    algorithm = semilearn.get_algorithm(args, semilearn.get_net_builder(net, False), None, None)
    algorithm.model.to(device).train()
    algorithm.ema_model.to(device)
    hooks = [algorithm.hooks_dict[name] for name in ("ParamUpdateHook", "EMAHook")]
    hooks[1].before_run(algorithm)

    train = load_data(Config(cfg))[0].train
    pixels = train.images.load(train.indices).permute(0, 2, 3, 1).numpy()
    shift = [transforms.RandomCrop(32, 4, padding_mode="reflect"), transforms.RandomHorizontalFlip()]
    finish = [transforms.ToTensor(), transforms.Normalize(0.48, 0.27)]
    weak, strong = transforms.Compose([*shift, *finish]), transforms.Compose([*shift, RandAugment(3, 5), *finish])

    def batches(rows: np.ndarray, size: int, is_unlabelled: bool) -> Iterator[dict[str, torch.Tensor]]:
        labels = train.labels.values[rows, -1].clip(0)
        data = semilearn.BasicDataset(
            "fixmatch", pixels[rows], labels, 100, weak, is_ulb=is_unlabelled, strong_transform=strong
        )
        sampler = RandomSampler(data, num_samples=10**9)
        return iter(DataLoader(data, size, sampler=sampler, num_workers=multiprocessing.cpu_count() // 2 or 1))

    labelled, unlabelled = (
        batches(train.labels.labelled(-1), 64, False),
        batches(train.labels.unlabelled(-1), 448, True),
    )

    amp = precision(cfg) == torch.bfloat16  # its own setting is float16, and for CUDA alone

    def step() -> None:
        batch = next(labelled) | next(unlabelled)
        inputs = {name: batch[name].to(device) for name in ("x_lb", "y_lb", "x_ulb_w", "x_ulb_s")}
        with torch.autocast(device, torch.bfloat16, enabled=amp):
            algorithm.out_dict, algorithm.log_dict = algorithm.train_step(**inputs)
        for hook in hooks:
            hook.after_train_step(algorithm)

    serve(step)
