"""Brings checkpoints of earlier releases into the form that today's models load."""

from typing import Any

import torch
from torch import Tensor

from hiermatch_mm.artifacts.checkpoint import ASSESSED_VERSION, Checkpoint


def migrate(checkpoint: Checkpoint) -> Checkpoint:
    """A frozen model of version 1 becomes an ordinary network, whose head normalises the features."""
    model = checkpoint["meta"]["model"]
    if not model.get("frozen"):
        return checkpoint
    weights = {}
    for name, value in checkpoint["state_dict"].items():
        if name.startswith(("classifier.head.", "classifier.centre")):
            name = name.replace("classifier.", "classifier.head.", 1)
        weights[name] = value
    model = model | {"head": {"type": "CentredHead", "head": model["head"]}}
    return checkpoint | {"meta": checkpoint["meta"] | {"model": model}, "state_dict": weights}


def with_new_names(checkpoint: Checkpoint) -> Checkpoint:
    """Give the calibration sets of version 3 the names that they have in version 4."""

    def renamed(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {"similarity" if key == "likeness" else key: renamed(item) for key, item in value.items()}

    names = {"trials": "calibration_set", "site_trials": "site_calibration_set"}
    return {names.get(key, key): renamed(value) if key in names else value for key, value in checkpoint.items()}


def upgrade(checkpoint: Checkpoint, views: list[int]) -> Checkpoint:
    """Bring version 2 or 3 to version 4, given the widths of its encoders. It computes the same as before."""
    meta = checkpoint["meta"]
    if meta["version"] not in (2, 3):
        return checkpoint
    checkpoint = with_new_names(checkpoint) | {"meta": meta | {"version": ASSESSED_VERSION}}
    if "head.centre" in (weights := dict(checkpoint["state_dict"])):
        names = enumerate(weights.pop("head.names").split(views, dim=1))
        weights |= {f"head.names.{view}": vectors.clone() for view, vectors in names if vectors.any()}
        weights |= {f"head.{key}": value for key, value in _projection(weights.pop("head.centre"), views).items()}
        checkpoint["state_dict"] = weights
    if detector := dict(checkpoint.pop("familiarity", {})):
        projection = _projection(detector.pop("centre"), views)
        checkpoint["novelty_detector"] = detector | projection
    return checkpoint


def _projection(centre: Tensor, views: list[int]) -> dict[str, Tensor]:
    """Features were only centred, and brought to unit length."""
    axes = {f"projection.axes.{view}": torch.eye(width) for view, width in enumerate(views)}
    return {"projection.centre": centre, "projection.lengths": torch.ones(len(views)), **axes}
