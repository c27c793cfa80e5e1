"""Runs the per-image transforms of mmcv, mmpretrain and torchvision inside a batched pipeline."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import numpy as np
import torch
from mmengine.registry import DefaultScope
from torch import Tensor

from hiermatch_mm.augment.transforms import Transform
from hiermatch_mm.errors import HierMatchError, blame, first_line, require
from hiermatch_mm.registry import TRANSFORMS

_DONE_ALREADY = ("LoadImageFromFile", "PackInputs", "NumpyToPIL", "PILToNumpy")


def find_transform(name: Any) -> Any:
    """Return the class that a config's `type` names, or None. "torchvision/X" is mmpretrain's spelling."""
    if not isinstance(name, str):
        return name
    if name.startswith("torchvision/"):
        from torchvision.transforms import v2

        return getattr(v2, name.removeprefix("torchvision/"), None)
    if name.startswith("mmcv."):
        from mmcv import transforms

        return getattr(transforms, name.rpartition(".")[2], None)
    try:
        if name.startswith("mmpretrain.") or (found := TRANSFORMS.get(name)) is None:
            from mmpretrain.registry import TRANSFORMS as THEIRS

            return THEIRS.get(name)
    except RuntimeError:
        return None
    return found


def build_pipeline(settings: Sequence[dict[str, Any]]) -> list[Transform]:
    """Each run of per-image transforms becomes one `PerImage`. Those that only load, convert or pack are dropped."""
    built = [part for part in map(_build, settings) if type(part).__name__ not in _DONE_ALREADY]
    runs = groupby(built, _is_per_image)
    return [part for per_image, run in runs for part in ([PerImage(list(run))] if per_image else run)]


class PerImage(Transform):
    """Runs on the host. The libraries draw from global generators, so those are seeded from the batch's."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        self.transforms, self.name = transforms, ", ".join(type(part).__name__ for part in transforms)

    def __call__(self, images: Tensor, rng: np.random.Generator) -> Tensor:
        if not len(images):  # only one image can tell the shape of none
            return self(images.new_zeros(1, *images.shape[1:]), rng)[:0]
        with _seeded(int(rng.integers(2**32))):
            results = [self._one(image.clone()) for image in images.cpu()]
        same = len({result.shape for result in results}) == 1
        require(same, f"The transforms {self.name} give images of several sizes. End them with a crop or a resize.")
        return torch.stack(results).to(images.device)

    def _one(self, image: Tensor) -> Tensor:
        for transform in self.transforms:
            name = type(transform).__name__
            try:
                image = _on_results(transform, image) if _takes_results(transform) else transform(image)
            except Exception as error:  # whatever the library makes of its settings and of this image
                raise HierMatchError(f"The transform {name} cannot be used: {first_line(error)}.") from error
            is_pixels = isinstance(image, Tensor) and image.dtype == torch.uint8
            require(
                is_pixels, f"The transform {name} must give uint8 pixels. data_preprocessor normalises them itself."
            )
        return image


def _build(settings: dict[str, Any]) -> Any:
    name = settings.get("type")
    require(kind := find_transform(name), f"There is no transform '{name}'.")
    arguments = {key: value for key, value in settings.items() if key not in ("type", "_scope_")}
    if kind.__module__.startswith("torchvision"):
        from torchvision.transforms import InterpolationMode

        if isinstance(arguments.get("interpolation"), str):
            with blame(f"The transform {name}"):
                arguments["interpolation"] = InterpolationMode(arguments["interpolation"])
        if "transforms" in arguments:
            arguments["transforms"] = list(map(_build, arguments["transforms"]))
    # Transforms that hold others look them up in the current scope.
    scope = "mmpretrain" if kind.__module__.startswith(("mmcv", "mmpretrain")) else None
    if scope:
        import mmpretrain.datasets  # noqa: F401
    with blame(f"The transform {name}"), DefaultScope.overwrite_default_scope(scope):
        return kind(**arguments)


def _takes_results(transform: Any) -> bool:
    return any(base.__module__ == "mmcv.transforms.base" for base in type(transform).__mro__)


def _is_per_image(transform: Any) -> bool:
    return _takes_results(transform) or any(
        base.__module__.startswith("torchvision") for base in type(transform).__mro__
    )


def _on_results(transform: Any, image: Tensor) -> Tensor:
    """mmcv's transforms take a dict with a BGR array, and most need three channels."""
    array = image.flip(0).expand(3, -1, -1).permute(1, 2, 0).contiguous().numpy()
    result = transform({"img": array, "img_shape": array.shape[:2], "ori_shape": array.shape[:2]})["img"]
    return torch.from_numpy(np.atleast_3d(result).copy()).permute(2, 0, 1).flip(0)[: len(image)]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(seed)
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
