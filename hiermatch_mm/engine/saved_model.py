"""Rebuilds a trained model from its checkpoint alone."""

import inspect
from pathlib import Path
from typing import Any

from mmengine.registry import DefaultScope

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.engine.checkpoint import Checkpoint, load_weights
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.registry import MODELS, SCOPE, TRANSFORMS
from hiermatch_mm.structures import Hierarchy

_WEIGHT_SOURCES = ("init_cfg", "pretrained", "checkpoint_path", "weights")
_THEIR_PARTS = ("mmpretrain.models.backbones", "mmpretrain.models.necks", "mmpretrain.models.utils")


def rebuild(checkpoint: Checkpoint, path: Path) -> HierMatch:
    """Return the model in evaluation mode, without its training algorithm."""
    meta = checkpoint["meta"]
    saved = meta["model"]
    preprocessing = {key: value for key, value in saved["data_preprocessor"].items() if key not in ("weak", "strong")}
    parts = {name: _harmless(saved.get(name), path) for name in ("backbone", "neck", "head")}
    with DefaultScope.overwrite_default_scope(SCOPE):
        model = HierMatch(
            **parts,
            algorithm={"type": "Supervised"},
            hierarchy=Hierarchy.from_dict(meta["hierarchy"]),
            image_shape=meta["image_shape"],
            amp=saved.get("amp", False),
            frozen=saved.get("frozen", False),
            lift_rare=saved.get("lift_rare", 0.0),
            data_preprocessor=_harmless(preprocessing, path),
        )
    load_weights(model.classifier, checkpoint["state_dict"], path, prefix="classifier.")
    return model.eval()


def _harmless(value: Any, path: Path, key: str = "") -> Any:
    """Copy a saved config, less anything that fetches weights.

    mmengine would import and call any dotted name given as a type, so only registered parts pass.
    """
    if isinstance(value, list | tuple):
        return type(value)(_harmless(item, path, key) for item in value)
    if isinstance(value, dict):
        if (scope := value.get("_scope_")) and "." not in str(value.get("type", ".")):
            value = value | {"type": f"{scope}.{value['type']}"}
        dropped = (*_WEIGHT_SOURCES, "_scope_")
        return {name: _harmless(item, path, name) for name, item in value.items() if name not in dropped}
    if key == "type" and not _is_registered(value):
        raise HierMatchError(
            f"{path} uses the part '{value}', which is not registered. If it is yours, import its module first "
            "(on the command line, with --import MODULE)."
        )
    if key != "type" and isinstance(value, str):
        is_name = key in ("name", "model_name", "arch")
        require(
            not set(value) & set(":" if is_name else ".:"), f"{path} has a setting that is not safe: {key}={value!r}."
        )
    return value


def _is_registered(name: Any) -> bool:
    from mmpretrain.registry import MODELS as THEIRS

    if not isinstance(name, str):
        return False
    for registry in (MODELS, TRANSFORMS):
        registry.import_from_location()
        if name in registry.module_dict:
            return True
    THEIRS.import_from_location()
    part = THEIRS.module_dict.get(name.removeprefix("mmpretrain.")) or MODELS.root.module_dict.get(name)
    return inspect.isclass(part) and part.__module__.startswith((*_THEIR_PARTS, "torch.nn", "mmcv.cnn"))
