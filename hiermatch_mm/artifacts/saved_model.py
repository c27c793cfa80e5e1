"""Rebuilds a trained network from its checkpoint alone."""

import importlib.util
import inspect
import re
from pathlib import Path
from typing import Any

from mmengine.registry import DefaultScope

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.artifacts.checkpoint import Checkpoint, load_weights
from hiermatch_mm.artifacts.migrations import migrate
from hiermatch_mm.augment.per_image import find_transform
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.models.backbones.weights import WEIGHT_SOURCES, names_weights
from hiermatch_mm.registry import MODELS, SCOPE, TRANSFORMS
from hiermatch_mm.structures import Hierarchy

_LIBRARIES = ("hiermatch_mm", "mmcv", "mmengine", "mmpretrain", "torch", "torchvision")
_THEIR_TRANSFORMS = ("mmcv.transforms", "mmpretrain.datasets.transforms", "torchvision.transforms")
_THEIR_PARTS = ("mmpretrain.models.backbones", "mmpretrain.models.necks", "mmpretrain.models.utils")


def rebuild(checkpoint: Checkpoint, path: Path) -> HierMatch:
    """Return the model in evaluation mode, without its training algorithm."""
    checkpoint = migrate(checkpoint)
    meta = checkpoint["meta"]
    saved = meta["model"]
    with DefaultScope.overwrite_default_scope(SCOPE):
        model = HierMatch(
            **settings_to_rebuild(saved, path),
            algorithm={"type": "Supervised"},
            hierarchy=Hierarchy.from_dict(meta["hierarchy"]),
            image_shape=meta["image_shape"],
            amp=saved.get("amp", False),
            lift_rare=saved.get("lift_rare", 0.0),
            average_mirror=saved.get("average_mirror", False),
            keep_ratio=meta.get("keep_ratio", False),
        )
    load_weights(model.classifier, checkpoint["state_dict"], path, prefix="classifier.")
    return model.eval()


def settings_to_rebuild(saved: dict[str, Any], path: Path | str) -> dict[str, Any]:
    """Return the parts of a saved model's config that prediction needs, or refuse those that are not safe."""
    preprocessing = {key: value for key, value in saved["data_preprocessor"].items() if key not in ("weak", "strong")}
    parts = {name: saved.get(name) for name in ("backbone", "neck", "head", "peft")} | {
        "data_preprocessor": preprocessing
    }
    return {name: harmless(part, path) for name, part in parts.items()}


def harmless(value: Any, path: Path | str, key: str = "", is_users: bool = False) -> Any:
    """Copy a saved config, less anything that fetches weights.

    mmengine would import and call any dotted name given as a type, so only registered parts pass. Libraries
    look up other strings too. A part that the user has imported takes its arguments as they were given.
    """
    if isinstance(value, list | tuple):
        return type(value)(harmless(item, path, key, is_users) for item in value)
    if isinstance(value, dict):
        if "type" in value and not (is_users and _is_only_a_word(value)):
            if (scope := value.get("_scope_")) and "." not in str(value["type"]):
                value = value | {"type": f"{scope}.{value['type']}"}
            is_users = _registered(value["type"], path).__module__.partition(".")[0] not in _LIBRARIES
        dropped = ("_scope_", "init_cfg", *(() if is_users else WEIGHT_SOURCES))
        return {
            name: harmless(item, path, name, is_users)
            for name, item in value.items()
            if name not in dropped and not names_weights(name, item)
        }
    if key != "type" and isinstance(value, str) and not is_users:
        is_name = key in ("name", "model_name", "arch")
        require(
            not set(value) & set(":" if is_name else ".:"), f"{path} has a setting that is not safe: {key}={value!r}."
        )
    return value


def _is_only_a_word(settings: dict[str, Any]) -> bool:
    """Whether a `type` means something to a user's part alone: no registry could find or import it."""
    name = settings["type"]
    if not isinstance(name, str) or "." in name or "_scope_" in settings:
        return False
    return not (importlib.util.find_spec(name or "_") or MODELS.get(name))


def _registered(name: Any, path: Path | str) -> Any:
    from mmpretrain.registry import MODELS as THEIRS

    if isinstance(name, str):
        for registry in (MODELS, TRANSFORMS):
            registry.import_from_location()
            if part := registry.module_dict.get(name.removeprefix(f"{SCOPE}.")):
                return part
        THEIRS.import_from_location()
        part = THEIRS.module_dict.get(name.removeprefix("mmpretrain.")) or MODELS.root.module_dict.get(name)
        if inspect.isclass(part):
            is_users = part.__module__.partition(".")[0] not in _LIBRARIES
            if is_users or part.__module__.startswith((*_THEIR_PARTS, "torch.nn", "mmcv.cnn")):
                return part
        if re.fullmatch(r"(mmcv\.|mmpretrain\.|torchvision/)[A-Z]\w+", name):  # another name might be imported
            part = find_transform(name)
            if inspect.isclass(part) and part.__module__.startswith(_THEIR_TRANSFORMS):
                return part
    raise HierMatchError(
        f"{path} uses the part '{name}', which is not registered. If it is yours, import its module first "
        "(on the command line, with --import MODULE)."
    )
