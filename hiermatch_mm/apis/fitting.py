"""From labels to a model folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from hiermatch_mm.apis.model_folder import ModelFolder
from hiermatch_mm.apis.predictor import Predictor
from hiermatch_mm.apis.privacy import without_paths
from hiermatch_mm.apis.recipes import recipe_config
from hiermatch_mm.apis.run import train
from hiermatch_mm.apis.unfinished import work_folder_in
from hiermatch_mm.engine.checkpoint import to_plain
from hiermatch_mm.engine.data import files_named, flatten
from hiermatch_mm.engine.saved_model import settings_to_rebuild
from hiermatch_mm.errors import require

PathLike = str | Path


def fit(
    labels: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    images: PathLike | None = None,
    taxonomy: PathLike | None = None,
    levels: Sequence[str] | None = None,
    unknown: Sequence[str] | None = None,
    recipe: PathLike = "frozen",
    backbone: str | None = None,
    weights: PathLike | None = None,
    image_size: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    skip_bad_images: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Predictor:
    """Train on label files or class folders, write a model folder, and return its predictor.

    Args:
        labels: With `images`, `taxonomy`, `levels`, `unknown`, `image_size` and `skip_bad_images`,
            the arguments of `hiermatch_mm.datasets.Photos`.
        recipe: "frozen", "finetune", "scratch" or a config file.
        backbone: A timm name, or "mmpretrain/" and a name from its model zoo.
        weights: A local file with the backbone's weights.
        resume: Continue a fit that was stopped.
        overwrite: Replace the model in `out`, once the new one is trained. No other file is touched.
        device: "cpu", "cuda" or "cuda:N". By default, a GPU if one works.
        options: Config settings, as for `--cfg-options`.
    """
    dataset = {
        "labels": [_absolute(path) for path in ([labels] if isinstance(labels, str | Path) else labels)],
        "images": _absolute(images),
        "taxonomy": _absolute(taxonomy),
        "levels": None if levels is None else list(levels),
        "unknown": None if unknown is None else list(unknown),
        "image_size": image_size,
        "skip_bad_images": skip_bad_images or None,
    }
    settings = {"train_cfg.max_iters": steps, "randomness.seed": seed}
    cfg = recipe_config(recipe, _given(dataset), backbone, weights, _given(settings) | dict(options or {}))
    device = device or cfg.get("device")
    cfg.pop("device", None)
    _require_portable(cfg)

    folder = ModelFolder(out)
    with work_folder_in(folder, files_named(cfg), resume, overwrite) as run:
        metrics = train(Config(cfg.to_dict() | {"work_dir": str(run.path), "resume": resume, "device": device}))
        folder.save(run, cfg, metrics)
    return Predictor(folder.path, device)


def _require_portable(cfg: Config) -> None:
    """Refuse, before training, a model that its folder could not describe."""
    model = cfg.to_dict()["model"] | {"data_preprocessor": cfg.to_dict().get("data_preprocessor") or {}}
    saved = dict(flatten(settings_to_rebuild(without_paths(to_plain(model)), "The model")))
    for key, value in flatten(model):
        require(
            key not in saved or key.endswith(".type") or repr(saved[key]) == repr(value),
            f"model.{key} is {value!r}, which a model folder cannot hold. It holds plain values, and no paths.",
        )


def _absolute(path: PathLike | None) -> str | None:
    return None if path is None else str(Path(path).expanduser().absolute())


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
