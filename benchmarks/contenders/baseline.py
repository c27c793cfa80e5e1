"""Algorithm 1 in plain PyTorch. It borrows only our data, backbone and head."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset, RandomSampler

from contenders.pillow_views import strong, weak
from contenders.turns import Serve, precision
from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.models import SplitHead
from hiermatch_mm.registry import MODELS

View = Callable[[np.ndarray], Image.Image]
Network = Callable[[Tensor], Tensor]


class Views(Dataset[tuple[Any, ...]]):
    def __init__(self, pixels: np.ndarray, labels: np.ndarray, views: Sequence[View]) -> None:
        self.pixels, self.labels, self.views = pixels, labels, views

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        images = (np.array(view(self.pixels[index])).transpose(2, 0, 1).copy() for view in self.views)
        return (*(torch.from_numpy(image).float().sub_(122).div_(68) for image in images), self.labels[index])


def fixmatch(network: Network, labelled: list[Tensor], unlabelled: list[Tensor]) -> Tensor:
    (images, labels), (weak_views, strong_views, _) = labelled, unlabelled
    log_probs = network(torch.cat([images, weak_views, strong_views]))
    on_weak, on_strong = log_probs[len(images) :].chunk(2)
    confidence, targets = on_weak.detach().exp().max(dim=1)
    unsupervised = (F.nll_loss(on_strong, targets, reduction="none") * (confidence >= 0.95)).mean()
    return F.nll_loss(log_probs[: len(images)], labels) + unsupervised


def mixmatch(network: Network, labelled: list[Tensor], unlabelled: list[Tensor]) -> Tensor:
    (images, labels), (*views, _) = labelled, unlabelled
    with torch.no_grad():
        guesses = F.normalize(network(torch.cat(views)).exp().unflatten(0, (2, -1)).mean(dim=0).square(), p=1)
    inputs, targets = torch.cat([images, *views]), torch.cat([F.one_hot(labels, guesses.shape[1]), guesses, guesses])
    share = float(np.random.default_rng().beta(0.75, 0.75))
    share, partners = max(share, 1 - share), torch.randperm(len(inputs), device=inputs.device)
    log_probs, targets = network(inputs[partners].lerp(inputs, share)), targets[partners].lerp(targets, share)
    count = len(images)
    supervised = -(targets[:count] * log_probs[:count]).sum(dim=1).mean()
    return supervised + 150 * F.mse_loss(log_probs[count:].exp(), targets[count:])


def plain(cfg: dict[str, Any], channels_last: bool, serve: Serve) -> None:
    gpu = torch.cuda.is_available()
    device, layout = "cuda" if gpu else "cpu", torch.channels_last if channels_last else torch.contiguous_format
    torch.backends.cudnn.benchmark = True
    train = load_data(Config(cfg))[0].train
    pixels, hierarchy = train.images.load(train.indices).permute(0, 2, 3, 1).numpy(), train.hierarchy
    is_fixmatch = cfg["model"]["algorithm"]["type"] == "FixMatch"
    batch = cfg["train_dataloader"].get("batch_size") or cfg["train_dataloader"]["global_batch_size"]
    ratio = cfg["train_dataloader"]["sampler"]["unlabelled_ratio"]

    def batches(rows: np.ndarray, level: int, size: int, views: Sequence[View], workers: int) -> Iterator[list[Tensor]]:
        data = Views(pixels[rows], train.labels.values[rows, level], views)
        sampler = RandomSampler(data, num_samples=10**9)
        return iter(DataLoader(data, size, sampler=sampler, num_workers=workers, pin_memory=gpu))

    workers = max((os.cpu_count() or 1) // hierarchy.depth - 1, 1)
    loaders = [
        (
            batches(train.labels.labelled(level), level, batch, [weak], 1),
            batches(
                train.labels.unlabelled(level), level, batch * ratio, [weak, strong if is_fixmatch else weak], workers
            ),
        )
        for level in range(hierarchy.depth)
    ]
    backbone = MODELS.build(cfg["model"]["backbone"])
    head = SplitHead(backbone(torch.zeros(2, 3, 32, 32)).shape[1], hierarchy)
    model = nn.Sequential(backbone, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    model.to(device, memory_format=layout)  # type: ignore[call-overload]
    average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.999))
    weights = model.parameters()
    optimizer = torch.optim.SGD(weights, 0.03, 0.9, nesterov=True) if is_fixmatch else torch.optim.AdamW(weights, 0.002)

    def level_loss(level: int) -> Tensor:
        parts = ([tensor.to(device, non_blocking=True) for tensor in next(loader)] for loader in loaders[level])
        algorithm = fixmatch if is_fixmatch else mixmatch
        return algorithm(lambda inputs: model(inputs.contiguous(memory_format=layout))[level].float(), *parts)

    amp = precision(cfg) == torch.bfloat16

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, enabled=amp, cache_enabled=False):
            loss = torch.stack([level_loss(level) for level in range(hierarchy.depth)]).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        average.update_parameters(model)

    serve(step)
