"""Checks that a checkpoint belongs with the data at hand."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from hiermatch_mm.datasets import ImageSet, Splits
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.structures import Hierarchy


def describe_labels(data: Splits) -> dict[str, Any]:
    """Return counts and checksums of the training and validation labels."""
    return {name: _describe(part) for name, part in (("training", data.train), ("validation", data.val)) if part}


def _describe(part: ImageSet) -> dict[str, Any]:
    def checksum(values: np.ndarray) -> str:
        return hashlib.sha256(values.astype("<i8").tobytes()).hexdigest()[:16]

    return {
        "images": len(part),
        "which": checksum(part.images.identities(part.indices)),
        "labelled": part.labels.counts,
        "checksums": [checksum(level) for level in part.labels.values.T],
    }


def require_same_hierarchy(meta: dict[str, Any], hierarchy: Hierarchy, path: Path | str) -> None:
    if difference := Hierarchy.from_dict(meta["hierarchy"]).difference(hierarchy):
        raise HierMatchError(f"{path} was trained on another hierarchy: {difference}.")


def require_same_labels(meta: dict[str, Any], data: Splits, seed: int, path: Path | str) -> None:
    require_same_hierarchy(meta, data.hierarchy, path)
    now = describe_labels(data)
    for part in ("training", "validation"):
        if difference := _difference(part, meta["labels"].get(part), now.get(part), data.hierarchy):
            hint = f" That run's seed was {meta['seed']}, and this one's is {seed}." if meta["seed"] != seed else ""
            raise HierMatchError(f"Cannot resume {path} with other labels: {difference}.{hint}")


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
