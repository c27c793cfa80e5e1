"""Augmentation against Pillow's, and prediction against plain timm."""

import warnings
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from mmengine.config import Config
from PIL import Image

from contenders.pillow_views import strong, weak
from contenders.turns import Serve
from hiermatch_mm import Predictor
from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.devices import choose_device
from hiermatch_mm.encoders.precision import fast_type
from hiermatch_mm.registry import MODELS

PAIRS, PHOTOS = 448, 64
ENCODER = "vit_small_patch14_dinov2.lvd142m"


def _images(cfg: dict[str, Any], count: int) -> torch.Tensor:
    train = load_data(Config(cfg))[0].train
    return train.images.load(train.indices[:count])


def batched_views(cfg: dict[str, Any], serve: Serve) -> None:
    images, preprocessor, rng = _images(cfg, PAIRS), MODELS.build(cfg["data_preprocessor"]), np.random.default_rng(0)
    serve(lambda: [preprocessor.augment(images, view, rng) for view in ("weak", "strong")])


def pillow_views(cfg: dict[str, Any], serve: Serve) -> None:
    images = _images(cfg, PAIRS).permute(0, 2, 3, 1).contiguous().numpy()
    serve(lambda: [np.stack([np.asarray(view(image)) for image in images]) for view in (weak, strong)])


def write_photos(cfg: dict[str, Any], folder: Path) -> None:
    """Write 3-megapixel JPEGs, each a mosaic of CIFAR images, into `photos`, and a few others into `labelled`."""
    tiles = _images(cfg, 3072).permute(0, 2, 3, 1).numpy()
    for number in range(PHOTOS + 4):
        mosaic = np.roll(tiles, number, axis=0).reshape(48, 64, 32, 32, 3).swapaxes(1, 2).reshape(1536, 2048, 3)
        place = folder / "photos" if number < PHOTOS else folder / "labelled" / str(number % 2)
        place.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mosaic).save(place / f"{number}.jpg", quality=85)


def prediction(model: Path, photos: Sequence[str], serve: Serve) -> None:
    """No feature of these photos is stored, and `predict` stores none."""
    warnings.filterwarnings("ignore", "Answers are not calibrated")
    predictor = Predictor(model)
    serve(lambda: deque(predictor.predict(photos), maxlen=0))


def plain_timm(photos: Sequence[str], amp: bool, serve: Serve) -> None:
    """What timm's documentation shows, at the same image size. With `amp`, in the precision that ours chooses."""
    device = choose_device()
    model = timm.create_model(ENCODER, pretrained=True, img_size=224).to(device).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224)})
    dtype = fast_type(device) if amp else None

    def step() -> None:
        for start in range(0, len(photos), 16):
            batch = torch.stack([transform(Image.open(path).convert("RGB")) for path in photos[start : start + 16]])
            with torch.inference_mode(), torch.autocast(device.type, dtype, enabled=dtype is not None):
                model(batch.to(device)).cpu()

    serve(step)
