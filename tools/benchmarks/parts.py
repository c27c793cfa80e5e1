"""Augmentation against Pillow's, and the frozen recipe's pipelines against their backbone alone."""

import os
import tempfile
import warnings
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from PIL import Image

from benchmarks.pillow_views import strong, weak
from benchmarks.turns import Serve
from hiermatch_mm import Predictor, fit
from hiermatch_mm.datasets import ImageSet, Photos
from hiermatch_mm.datasets.file_images import FileImages
from hiermatch_mm.engine.data import load_data
from hiermatch_mm.engine.embedding import embed
from hiermatch_mm.registry import MODELS

PAIRS, PHOTOS = 448, 64


def _images(cfg: dict[str, Any], count: int) -> torch.Tensor:
    train = load_data(Config(cfg))[0].train
    return train.images.load(train.indices[:count])


def batched_views(cfg: dict[str, Any], serve: Serve) -> None:
    images, preprocessor, rng = _images(cfg, PAIRS), MODELS.build(cfg["data_preprocessor"]), np.random.default_rng(0)
    serve(lambda: [preprocessor.augment(images, view, rng) for view in ("weak", "strong")])


def pillow_views(cfg: dict[str, Any], serve: Serve) -> None:
    images = _images(cfg, PAIRS).permute(0, 2, 3, 1).contiguous().numpy()
    serve(lambda: [np.stack([np.asarray(view(image)) for image in images]) for view in (weak, strong)])


def prepare_photos(cfg: dict[str, Any], folder: Path, amp: bool) -> None:
    """Write 3-megapixel JPEGs, each a mosaic of CIFAR images, and a frozen model with random weights."""
    tiles = _images(cfg, 3072).permute(0, 2, 3, 1).numpy()
    for number in range(PHOTOS):
        mosaic = np.roll(tiles, number, axis=0).reshape(48, 64, 32, 32, 3).swapaxes(1, 2).reshape(1536, 2048, 3)
        (folder / "photos" / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(mosaic).save(folder / "photos" / str(number % 2) / f"{number}.jpg", quality=85)
    options = {"model.backbone.pretrained": False, "model.amp": amp, "cross_validation": 0, "log_level": "ERROR"}
    fit(folder / "photos", folder / "model", steps=1, options=options)


def backbone_alone(folder: Path, serve: Serve) -> None:
    predictor = Predictor(folder / "model")
    images = torch.zeros(PHOTOS, *predictor.model.image_shape, dtype=torch.uint8, device=predictor.device)
    batches = predictor.model.data_preprocessor.for_test(images).split(predictor.batch_size)
    serve(torch.inference_mode()(lambda: [predictor.model.classifier.embed(batch) for batch in batches]))


def embedding(folder: Path, serve: Serve) -> None:
    model, photos = Predictor(folder / "model").model, Photos(str(folder / "photos")).catalogue()

    def step() -> None:
        os.environ["HIERMATCH_CACHE"] = tempfile.mkdtemp(dir=folder)
        embed(model, ImageSet(FileImages(photos.images, model.image_shape), photos.labels))

    serve(step)


def prediction(folder: Path, serve: Serve) -> None:
    warnings.filterwarnings("ignore", "Answers are not calibrated")
    predictor = Predictor(folder / "model")
    serve(lambda: deque(predictor.predict(folder / "photos"), maxlen=0))
