"""From `fit`'s arguments to a config."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from hiermatch_mm.config import CONFIGS, apply_options, check_config, load_config
from hiermatch_mm.datasets import Photos
from hiermatch_mm.datasets.loader import LoaderSettings
from hiermatch_mm.encoders.settings import is_frozen
from hiermatch_mm.errors import HierMatchError, Notice, did_you_mean, require
from hiermatch_mm.registry import DATASETS

RECIPES = ("frozen", "finetune", "scratch")
_PASSES = {"finetune": 5, "scratch": 10}
"""The fewest passes that a recipe makes over the finest labels, unless its steps are given."""


def recipe_config(
    recipe: str | Path,
    dataset: dict[str, Any],
    backbone: str | None,
    weights: str | Path | None,
    steps: int | None,
    options: Mapping[str, Any],
) -> Config:
    """Put a user's dataset into a recipe, or into any other config in place of its own and its label budget."""
    is_file = Path(recipe).suffix == ".py"
    require(is_file or recipe in RECIPES, f"There is no recipe '{recipe}'. {did_you_mean(str(recipe), RECIPES)}")
    cfg = load_config(recipe if is_file else CONFIGS / "recipes" / f"{recipe}.py")
    if cfg.dataset.type == "Photos":
        kept = dict(cfg.dataset)
        cfg.split = {key: value for key, value in (cfg.get("split") or {}).items() if key not in ("budget", "file")}
    else:
        kept = {"image_size": cfg.dataset.get("image_size") or DATASETS.get(cfg.dataset.type).native_size}
        kept = {} if is_frozen(cfg) else kept  # encoders have their own sizes
        cfg.split = {"val_size": 0 if cfg.get("cross_validation") else 0.1}
    cfg.dataset = {"type": "Photos", **kept, **dataset}
    weights = None if weights is None else str(Path(weights).expanduser().absolute())
    if is_frozen(cfg):
        _choose_encoder(cfg, backbone, weights)
        if steps is not None:
            message = "--steps has no effect: the frozen recipe solves for its head, and takes no steps. Leave it out."
            warnings.warn(message, Notice, stacklevel=3)
    else:
        _choose_backbone(cfg, backbone, weights, from_scratch=recipe == "scratch")
        options = {**({} if steps is None else {"train_cfg.max_iters": steps}), **options}
    cfg.pop("work_dir", None)
    for key in options.keys() & {"work_dir", "resume"}:
        raise HierMatchError(f"`fit` sets {key} itself. Use {'--out' if key == 'work_dir' else '--resume'}.")
    apply_options(cfg, options)
    check_config(cfg)
    return cfg


def lengthen(cfg: Config, recipe: str | Path, photos: Photos) -> None:
    """Give a shipped recipe the steps that its labels need."""
    if recipe in _PASSES:
        catalogue = photos.catalogue
        labels = catalogue.labels.take(catalogue.rows("train")).counts[-1]
        steps = _PASSES[str(recipe)] * labels // LoaderSettings(**cfg.train_dataloader).per_process(1)
        cfg.train_cfg.max_iters = max(cfg.train_cfg.max_iters, steps)


def _choose_encoder(cfg: Config, name: str | None, weights: str | None) -> None:
    """Weights without a name are for the recipe's first encoder, which is then used alone."""
    if name is not None or weights is not None:
        is_folder = name is not None and any(Path(name).expanduser().glob("*config.json"))
        encoder = (
            cfg.model.encoders[0]
            if name is None
            else {"name": os.path.abspath(os.path.expanduser(name)) if is_folder else name}
        )
        cfg.model.encoders = [{**encoder, **({} if weights is None else {"weights": weights})}]


def _choose_backbone(cfg: Config, name: str | None, weights: str | None, from_scratch: bool) -> None:
    if name is not None:
        require(
            not name.startswith(("hf-hub:", "open_clip/")), f"Only the frozen recipe takes {name}. Give a timm name."
        )
        kind = "MMPretrainBackbone" if name.startswith("mmpretrain/") else "TimmBackbone"
        cfg.model.backbone = {"type": kind, "name": name.removeprefix("mmpretrain/")}
        if from_scratch and weights is None:
            cfg.model.backbone.pretrained = False
        if kind == "MMPretrainBackbone":  # few of them say what their layers are
            cfg.optim_wrapper.get("paramwise_cfg", {}).pop("layer_decay_rate", None)
        optimizer = cfg.optim_wrapper.optimizer
        if optimizer.type == "FilterMuon":  # it needs a normalisation after every convolution
            kept = {key: value for key, value in optimizer.items() if not key.startswith("filter_")}
            cfg.optim_wrapper.optimizer = kept | {"type": "SGD"}
    if weights is not None:
        require("name" in cfg.model.backbone, "--weights needs a --backbone that names the model they are for.")
        cfg.model.backbone.weights = weights
