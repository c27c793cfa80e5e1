"""From `fit`'s arguments to a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from hiermatch_mm.config import CONFIGS, apply_options, check_config, load_config
from hiermatch_mm.engine.loader import LoaderSettings
from hiermatch_mm.errors import HierMatchError, did_you_mean, require
from hiermatch_mm.registry import DATASETS

RECIPES = {"frozen": 8, "finetune": 5, "scratch": 10}
"""Each with the fewest passes that it makes over the finest labels, unless its steps are given."""


def recipe_config(
    recipe: str | Path,
    dataset: dict[str, Any],
    backbone: str | None,
    weights: str | Path | None,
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
        cfg.split = {"val_size": 0 if cfg.get("cross_validation") else 0.1}
    cfg.dataset = {"type": "Photos", **kept, **dataset}
    if backbone is not None:
        kind = "MMPretrainBackbone" if backbone.startswith("mmpretrain/") else "TimmBackbone"
        cfg.model.backbone = {"type": kind, "name": backbone.removeprefix("mmpretrain/")}
        if recipe == "scratch" and weights is None:
            cfg.model.backbone.pretrained = False
        optimizer = cfg.optim_wrapper.optimizer
        if optimizer.type == "FilterMuon":  # it needs a normalisation after every convolution
            kept = {key: value for key, value in optimizer.items() if not key.startswith("filter_")}
            cfg.optim_wrapper.optimizer = kept | {"type": "SGD"}
    if weights is not None:
        require("name" in cfg.model.backbone, "--weights needs a --backbone that names the model they are for.")
        cfg.model.backbone.weights = str(Path(weights).expanduser().absolute())
    cfg.pop("work_dir", None)
    for key in options.keys() & {"work_dir", "resume"}:
        raise HierMatchError(f"`fit` sets {key} itself. Use {'--out' if key == 'work_dir' else '--resume'}.")
    apply_options(cfg, options)
    check_config(cfg)
    if not is_file and "train_cfg.max_iters" not in options:
        catalogue = DATASETS.build(cfg.dataset).catalogue()
        labels = catalogue.labels.take(catalogue.rows("train")).counts[-1]
        steps = RECIPES[str(recipe)] * labels // LoaderSettings(**cfg.train_dataloader).per_process(1)
        cfg.train_cfg.max_iters = max(cfg.train_cfg.max_iters, steps)
    return cfg
