"""Pictures of the batches that a config trains on."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from mmengine.config import Config

from hiermatch_mm.algorithms.hiermatch import build_algorithm
from hiermatch_mm.datasets import ImageSet
from hiermatch_mm.datasets.loader import LoaderSettings
from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.encoders.published import load_encoder
from hiermatch_mm.encoders.settings import FrozenSettings, is_frozen
from hiermatch_mm.images.decode import read_picture
from hiermatch_mm.outputs import Output
from hiermatch_mm.registry import DATA_SAMPLERS, MODELS
from hiermatch_mm.reports.batch_picture import Strip, draw_batch
from hiermatch_mm.structures import UNKNOWN


def browse(cfg: Config, folder: Path, batches: int = 1, columns: int = 8, overwrite: bool = False) -> list[Path]:
    """Write a picture of each of the run's first batches, and return their paths.

    Frozen encoders have no batches. They see each image once, and that is the view drawn for each.
    """
    remedy = "Choose another --output-dir, or replace it with --overwrite."
    pictures = [Output(folder / f"batch_{at}.png", "browse", (), overwrite, remedy).check() for at in range(batches)]
    data, _ = load_data(cfg)
    if is_frozen(cfg):
        _draw_framings(cfg, data.train, pictures, columns)
        return [picture.path for picture in pictures]
    loader = LoaderSettings(**cfg.train_dataloader)
    defaults = {"dataset": data.train, "batch_size": loader.per_process(1), "seed": cfg.randomness.seed or 0}
    sampler = DATA_SAMPLERS.build({"type": "HierarchicalSampler", **(loader.sampler or {})}, default_args=defaults)
    algorithm = build_algorithm(cfg.model.algorithm, data.hierarchy, num_features=1)  # for the names of its views
    settings = cfg.get("data_preprocessor") or {}
    preprocessor = MODELS.build({"type": "ViewPreprocessor", **settings})

    for number, picture in enumerate(pictures):
        batch = data.train[sampler.plan(number)]
        rng = np.random.default_rng(batch.plan.seed)
        labelled = torch.arange(len(batch.labels)) < batch.plan.num_labelled
        is_fine = batch.labels[:, -1] != UNKNOWN
        strips: list[Strip] = []
        for title, rows, names in (
            ("Labelled at the finest level", labelled & is_fine, algorithm.labelled_views),
            ("Labelled at coarser levels only", labelled & ~is_fine, algorithm.labelled_views),
            ("Unlabelled rows", ~labelled, algorithm.unlabelled_views),
        ):
            if rows.any() and names:
                images = batch.images[rows]
                views = {"original": images[:columns]}
                for at, name in enumerate(names, start=1):
                    heading = name if names.count(name) == 1 else f"{name} {at}"
                    views[heading] = preprocessor.augment(images, name, rng)[:columns]
                strips.append((f"{title} ({rows.sum()} in the batch)", batch.labels[rows][:columns], views))
        draw_batch(strips, data.hierarchy, picture)
    return [picture.path for picture in pictures]


def _draw_framings(cfg: Config, train: ImageSet, pictures: list[Output], columns: int) -> None:
    framings = {}
    encoders = FrozenSettings(**cfg.to_dict()["model"]).each_encoder(cfg.dataset.get("image_size"))
    for number, part in enumerate(encoders, start=1):
        framings[f"encoder {number}"] = load_encoder(replace(part, weights=None, pretrained=False))[0].framing
    depths, finest, rng = train.labels.depths, train.hierarchy.depth, np.random.default_rng(0)
    kinds = {
        "Labelled at the finest level": depths == finest,
        "Labelled at coarser levels only": (depths > 0) & (depths < finest),
        "Unlabelled": depths == 0,
    }
    for picture in pictures:
        strips: list[Strip] = []
        for title, is_kind in kinds.items():
            if shown := train.take(rng.permutation(np.flatnonzero(is_kind))[:columns]):
                views = {
                    name: torch.from_numpy(np.stack([read_picture(image, framing) for image in shown.pictures()]))
                    for name, framing in framings.items()
                }
                strips.append((f"{title} ({is_kind.sum():,} images)", torch.tensor(shown.labels.values), views))
        draw_batch(strips, train.hierarchy, picture)
