"""The one rule for what a resumed run must match: everything that changes what its weights mean.

That is its tree and labels, the shape of its images, all that is done to an image on the way to a
prediction, the weights that it started from, and the kinds of algorithm, optimizer and schedule,
whose state it holds. Settings that only steer further training may change.
"""

import hashlib
import inspect
import os
from pathlib import Path
from typing import Any

import numpy as np

from hiermatch_mm.artifacts.inputs import flatten
from hiermatch_mm.datasets import ImageSet, Splits
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.files import checksum
from hiermatch_mm.registry import MODELS, TRANSFORMS
from hiermatch_mm.structures import Hierarchy

Meta = dict[str, Any]
_STEERS_TRAINING = ("algorithm", "coarse_weight", "amp", "weak", "strong", "dataset_mean", "dataset_std")
"""The only settings of the model and its preprocessor that may change. One added later must match by default."""


def describe_labels(data: Splits) -> dict[str, Any]:
    """Return counts and checksums of the training and validation labels."""
    return {name: _describe(part) for name, part in (("training", data.train), ("validation", data.val)) if part}


def _describe(part: ImageSet) -> dict[str, Any]:
    def digest(values: np.ndarray) -> str:
        return hashlib.sha256(values.astype("<i8").tobytes()).hexdigest()[:16]

    return {
        "images": len(part),
        "which": digest(part.images.identities(part.indices)),
        "labelled": part.labels.counts,
        "checksums": [digest(level) for level in part.labels.values.T],
    }


def require_same_hierarchy(trained: Hierarchy, hierarchy: Hierarchy, path: Path | str) -> None:
    if difference := trained.difference(hierarchy):
        raise HierMatchError(f"{path} was trained on another hierarchy: {difference}.")


def describe_files(cfg: dict[str, Any]) -> dict[str, str]:
    """Return a checksum for each file that the model's first weights come from."""
    settings = flatten({"model": cfg["model"], "load_from": cfg.get("load_from")})
    return {key: checksum(value) for key, value in settings if isinstance(value, str) and os.path.isfile(value)}


def require_same_run(was: Meta, now: Meta, path: Path | str) -> None:
    """Refuse to resume a checkpoint, naming the difference, unless the run at hand would write a like `meta`."""
    hierarchy = Hierarchy.from_dict(now["hierarchy"])
    require_same_hierarchy(Hierarchy.from_dict(was["hierarchy"]), hierarchy, path)
    for part in ("training", "validation"):
        if difference := _difference(part, was["labels"].get(part), now["labels"].get(part), hierarchy):
            seeds = f" That run's seed was {was['seed']}, and this one's is {now['seed']}."
            hint = seeds if was["seed"] != now["seed"] else ""
            raise HierMatchError(f"Cannot resume {path} with other labels: {difference}.{hint}")
    before, after = _meaning(was), _meaning(now)
    if "load_from" not in after:  # it has done its work, and may be left out
        before.pop("load_from", None)
    for key in {**before, **after}:
        old, new, sums = before.get(key), after.get(key), [meta.get("files", {}).get(key) for meta in (was, now)]
        if all(sums):  # a file may move, but not change
            if sums[0] != sums[1]:
                raise HierMatchError(f"Cannot resume {path}: its {key} was {old}, and {new} holds other weights.")
        elif old != new and {repr(old), repr(new)} != {"None", repr(_default(now, key))}:
            old, new = ("not set" if value is None else value for value in (old, new))
            raise HierMatchError(f"Cannot resume {path}: its {key} was {old}, and is now {new}.")


def _default(meta: Meta, key: str) -> Any:
    """The value of a model's setting if it is left out. Only the run at hand is looked up, never a checkpoint."""
    parent, _, name = key.rpartition(".")
    kind = _meaning(meta).get(f"{parent}.type")
    part = kind and (MODELS.get(kind) or TRANSFORMS.get(kind))
    parameter = inspect.signature(part).parameters.get(name) if part else None
    default = parameter and parameter.default
    return list(default) if isinstance(default, tuple) else default


def _meaning(meta: Meta) -> dict[str, Any]:
    cfg, model = meta["config"], dict(meta["model"])
    preprocessor = {"type": "ViewPreprocessor", **model.pop("data_preprocessor")}
    schedulers = cfg.get("param_scheduler") or []
    schedulers = schedulers if isinstance(schedulers, list | tuple) else [schedulers]
    settings = {
        "image size": " x ".join(map(str, meta["image_shape"][::-1])),
        "dataset.keep_ratio": meta.get("keep_ratio"),
        "algorithm": model["algorithm"]["type"],
        "optimizer": cfg["optim_wrapper"]["optimizer"]["type"],
        "schedule": " + ".join(part["type"] for part in schedulers),
        "load_from": cfg.get("load_from"),
    }
    for name, part in (("model", model), ("data_preprocessor", preprocessor)):
        settings[name] = {key: value for key, value in part.items() if key not in _STEERS_TRAINING}
    lists = {key: list(value) if isinstance(value, tuple) else value for key, value in flatten(settings)}
    return {key: value for key, value in lists.items() if value not in (None, [], "")}


def _difference(part: str, was: dict[str, Any] | None, now: dict[str, Any] | None, hierarchy: Hierarchy) -> str | None:
    sizes = [0 if side is None else side["images"] for side in (was, now)]
    if sizes[0] != sizes[1]:
        return f"it had {sizes[0]:,} {part} images, and there are now {sizes[1]:,}"
    if was is None or now is None:
        return None
    levels = list(enumerate(hierarchy.levels))[::-1]
    for at, level in levels:
        if was["labelled"][at] != now["labelled"][at]:
            return f"it had {was['labelled'][at]:,} {part} labels at level '{level}', not {now['labelled'][at]:,}"
    if was["which"] != now["which"]:
        return f"the {part} images are not the same ones"
    for at, level in levels:
        if was["checksums"][at] != now["checksums"][at]:
            return f"the {part} labels at level '{level}' have changed"
    return None
