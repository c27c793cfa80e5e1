"""From labels to a model folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from hiermatch_mm.apis.assessing import assess_network
from hiermatch_mm.apis.frozen import fit_frozen
from hiermatch_mm.apis.model import Model
from hiermatch_mm.apis.recipes import lengthen, recipe_config
from hiermatch_mm.apis.run import train
from hiermatch_mm.artifacts.checkpoint import to_plain
from hiermatch_mm.artifacts.inputs import files_named, flatten
from hiermatch_mm.artifacts.model_folder import Fitted, ModelFolder
from hiermatch_mm.artifacts.privacy import without_paths
from hiermatch_mm.artifacts.saved_model import settings_to_rebuild
from hiermatch_mm.artifacts.unfinished import require_no_stopped_network, work_folder_in
from hiermatch_mm.datasets import LabelSplit, Photos
from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.encoders import ranks
from hiermatch_mm.encoders.settings import is_frozen
from hiermatch_mm.errors import require
from hiermatch_mm.files import read_json
from hiermatch_mm.labels import Labels, as_list
from hiermatch_mm.labels.tables.table import Frame
from hiermatch_mm.reports.evidence import describe_evidence
from hiermatch_mm.reports.page import render
from hiermatch_mm.reports.summary import summarise

PathLike = str | Path


def fit(
    labels: Labels | Sequence[Labels],
    out: PathLike,
    *,
    images: PathLike | None = None,
    taxonomy: Labels | None = None,
    levels: Sequence[str] | None = None,
    unknown: Sequence[str] | None = None,
    group: str | None = None,
    image_path: str | None = None,
    rename: PathLike | None = None,
    folders: str | None = None,
    recipe: PathLike = "frozen",
    backbone: str | None = None,
    weights: PathLike | None = None,
    image_size: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    amp: bool = False,
    skip_bad_images: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Model:
    """Train on label files, class folders or DataFrames, write a model folder, and return the model.

    Args:
        labels: With `images`, `taxonomy`, `levels`, `unknown`, `group`, `image_path`, `rename`, `folders`,
            `image_size` and `skip_bad_images`, the arguments of `hiermatch_mm.datasets.Photos`.
            A DataFrame's relative paths start at the current folder.
        recipe: "frozen", "finetune", "scratch" or a config file.
        backbone: A timm name, or "mmpretrain/" and a name from its model zoo. The frozen recipe also takes
            "hf-hub:OWNER/REPOSITORY", "open_clip/MODEL/TAG" or a folder, and then uses that encoder alone.
        weights: A local file with the backbone's weights.
        amp: Run a trained backbone in bfloat16. Frozen encoders choose their precision themselves.
        resume: Continue a fit that was stopped.
        overwrite: Replace the model in `out`, once the new one is trained. No other file is touched.
        device: "cpu", "cuda", "cuda:N" or "mps". By default, a GPU if one works.
        options: Config settings, as for `--cfg-options`.
    """
    given: dict[str, Any] = {"labels": [_absolute(path) for path in as_list(labels)], "taxonomy": _absolute(taxonomy)}
    in_memory = any(isinstance(table, Frame) for table in (*given["labels"], taxonomy))
    dataset = {
        "labels": list(map(_written, given["labels"])),
        "images": _absolute(images),
        "taxonomy": _written(given["taxonomy"]),
        "levels": None if levels is None else list(levels),
        "unknown": None if unknown is None else list(unknown),
        "group": group,
        "image_path": image_path,
        "rename": _absolute(rename),
        "folders": folders,
        "image_size": image_size,
        "skip_bad_images": skip_bad_images or None,
    }
    settings = {"randomness.seed": seed, "model.amp": amp or None}
    cfg = recipe_config(recipe, _given(dataset), backbone, weights, steps, _given(settings) | dict(options or {}))
    device = device or cfg.get("device")
    cfg.pop("device", None)
    require(
        is_frozen(cfg) or ranks.size() == 1,
        "`fit` shares only the frozen recipe among processes. Start one, or train with tools/dist_train.sh.",
    )
    photos = Photos(
        **{key: value for key, value in cfg.dataset.items() if key != "type"} | (_given(given) if in_memory else {})
    )
    if not is_frozen(cfg):
        _require_portable(cfg)
        if steps is None and "train_cfg.max_iters" not in (options or {}):
            lengthen(cfg, recipe, photos)

    folder = ModelFolder(out)
    with work_folder_in(folder, files_named(cfg), resume, overwrite) as run:
        if is_frozen(cfg):
            if not overwrite:
                require_no_stopped_network(run)
            fitted = fit_frozen(Config(cfg.to_dict() | {"device": device}), load_data(cfg, photos)[0])
        else:
            running = Config(cfg.to_dict() | {"work_dir": str(run.path), "resume": resume, "device": device})
            fitted = Fitted.from_run(run, train(running, source=photos))
            data = photos.load()
            split = LabelSplit.load(run.split, data.train.labels)
            fitted = assess_network(fitted, split.apply(data), device, is_val_given=data.val is not None)
        folder.save(fitted, cfg, render, run.inputs)
    del fitted  # or the weights would be in memory twice
    return Model(folder.path, device)


def describe_fit(model: Model) -> list[str]:
    """Say in plain words what the model in a folder is good for."""
    lines = summarise(model.meta, read_json(ModelFolder(model.path.parent).metrics).get("test"))
    return lines + ([describe_evidence(model.meta)] if model.meta.head else [])


def _require_portable(cfg: Config) -> None:
    """Refuse, before training, a model that its folder could not describe."""
    model = cfg.to_dict()["model"] | {"data_preprocessor": cfg.to_dict().get("data_preprocessor") or {}}
    saved = dict(flatten(settings_to_rebuild(without_paths(to_plain(model)), "The model")))
    for key, value in flatten(model):
        require(
            key not in saved or key.endswith(".type") or repr(saved[key]) == repr(value),
            f"model.{key} is {value!r}, which a model folder cannot hold. It holds plain values, and no paths.",
        )


def _absolute(path: Labels | None) -> Labels | None:
    return str(Path(path).expanduser().absolute()) if isinstance(path, str | Path) else path


def _written(table: Labels | None) -> Labels | None:
    """What a config says in place of a table that is in memory."""
    return "<DataFrame>" if isinstance(table, Frame) else table


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
