"""From labels to a model folder."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config

from hiermatch_mm.apis.model_folder import ModelFolder
from hiermatch_mm.apis.predictor import Predictor
from hiermatch_mm.apis.recipes import recipe_config
from hiermatch_mm.apis.reporting import report
from hiermatch_mm.apis.run import train
from hiermatch_mm.engine.checkpoint import read_checkpoint
from hiermatch_mm.errors import HierMatchError, require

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
        overwrite: Replace the model in `out`, once the new one is trained.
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

    folder = ModelFolder(out)
    _make_room(folder, resume, overwrite)
    run_cfg = Config(cfg.to_dict() | {"work_dir": str(folder.run.path), "resume": resume})
    try:
        metrics = train(run_cfg)
    except HierMatchError:
        if not (folder.run.history.exists() or folder.run.steps()):  # it never started, so leave nothing behind
            shutil.rmtree(folder.run.path)
            with suppress(OSError):
                folder.path.rmdir()
        raise
    checkpoint = read_checkpoint(folder.run.path / metrics.pop("checkpoint"))
    folder.save(checkpoint, cfg.pretty_text, {key: value for key, value in metrics.items() if key != "work_dir"})
    for path in (
        *folder.run.path.glob("*.pth"),
        folder.run.metrics,
        folder.run.path / "last_checkpoint",
        folder.run.path / "config.py",
    ):
        path.unlink(missing_ok=True)
    report(folder.path, folder.report)
    return Predictor(folder.path)


def _make_room(folder: ModelFolder, resume: bool, overwrite: bool) -> None:
    require(not folder.path.is_file(), f"{folder.path} is a file. --out names a folder.")
    run, unfinished = folder.run, bool(folder.run.steps())
    ours = run.path / ".fit"
    if run.path.exists() and any(run.path.iterdir()) and not ours.exists():
        raise HierMatchError(f"{run.path} is in the way. Choose another --out.")
    if resume and unfinished:
        return
    if taken := folder.taken():
        require(overwrite, f"{taken[0]} already exists. Choose another --out, or replace the model with --overwrite.")
    require(overwrite or not unfinished, f"{folder.path} holds an unfinished fit. Add --resume, or --overwrite.")
    run.lock()  # not from under a fit that is still running
    run.unlock()
    shutil.rmtree(run.path)
    run.path.mkdir()
    ours.touch()


def _absolute(path: PathLike | None) -> str | None:
    return None if path is None else str(Path(path).expanduser().absolute())


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
