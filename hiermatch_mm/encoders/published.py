"""From the name of a published model to an encoder with its weights and its own preprocessing."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.registry import DefaultScope

from hiermatch_mm.encoders.clip import CONFIG as CLIP_CONFIG
from hiermatch_mm.encoders.clip import TextSide, built_in_clip, published_clip
from hiermatch_mm.encoders.encoder import Encoder
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.files import read_json
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.models.backbones.hub import TIMM_WEIGHTS, model_file, revision_of
from hiermatch_mm.registry import SCOPE

_SIDE = 224
_TIMM_MODES = {"center": "crop", "squash": "stretch", "border": "pad"}


@dataclass(frozen=True)
class EncoderSettings:
    """One of a config's `model.encoders`.

    Attributes:
        name: A timm name, "open_clip/MODEL/TAG", "hf-hub:OWNER/REPOSITORY", a folder with a copy of such
            a repository, or "mmpretrain/" and a name from its zoo.
        weights: A local file to use instead of the published weights.
        pretrained: False leaves the weights random, which suits only tests.
        image_size: By default, the model's own.
        backbone: In place of a `name`, the config of any registered backbone. It may have a `neck`.
        mean: Per channel, from 0 to 255, and likewise `std`. By default, the model's own.
        layers: Inner blocks, counted from 1, whose features the head gets as well.
    """

    name: str | None = None
    weights: str | None = None
    pretrained: bool = True
    image_size: int | None = None
    backbone: dict[str, Any] | None = None
    neck: dict[str, Any] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    layers: Sequence[int] = ()

    def __post_init__(self) -> None:
        require(bool(self.name) != bool(self.backbone), "An encoder needs a name or a backbone, and not both.")
        require(self.name or not self.weights, "An encoder's weights go with its name. A backbone has its own setting.")
        require(
            self.pretrained or not self.weights, "An encoder has weights, which pretrained=False would leave unused."
        )
        require(min(self.layers, default=1) > 0, "An encoder's layers are counted from 1.")
        require(not (self.layers and self.neck), "An encoder takes layers or a neck, and not both.")
        require(not self.weights or os.path.isfile(self.weights), f"There is no weights file {self.weights}.")


def load_encoder(settings: EncoderSettings) -> tuple[Encoder, TextSide | None]:
    """Return the encoder, and its text side if it has one. No random state is used or changed."""
    with torch.random.fork_rng(devices=[]), DefaultScope.overwrite_default_scope(SCOPE):
        torch.default_generator.manual_seed(0)
        arguments, text = _describe(settings)
        own = {key: value for key in ("neck", "mean", "std", "layers") if (value := getattr(settings, key))}
        encoder = Encoder(**arguments | own) if text is None else text.encoder(arguments | own)
        for part in (encoder.backbone, encoder.neck):
            if init_weights := getattr(part, "init_weights", None):
                init_weights()
    encoder.revision = revision_of(text.weights if text else getattr(encoder.backbone, "loaded_from", None))
    return encoder.eval(), text


def _describe(settings: EncoderSettings) -> tuple[dict[str, Any], TextSide | None]:
    name, size = settings.name or "", settings.image_size
    source = {"weights": settings.weights, "pretrained": settings.pretrained}
    if settings.backbone or name.startswith("mmpretrain/"):
        backbone = settings.backbone or {"type": "MMPretrainBackbone", "name": name.partition("/")[2], **source}
        framing = Framing((3, size or _SIDE, size or _SIDE))
        return {"name": name or str(backbone["type"]), "backbone": dict(backbone), "framing": framing}, None
    if name.startswith("open_clip/"):
        return built_in_clip(name, size, **source)

    import timm

    if not name.startswith("hf-hub:") and (timm.is_model(name.removeprefix("timm/")) or not _is_folder(name)):
        name = name.removeprefix("timm/")
        known = name in timm.list_models(include_tags=True) or ("." not in name and timm.is_model(name))
        published = timm.get_pretrained_cfg(name) if known else None  # the backbone suggests another name
        return _timm(name, {"name": name, **source}, published.to_dict() if published else {}, size), None

    place = name.removeprefix("hf-hub:") if name.startswith("hf-hub:") else Path(name).expanduser()
    title = "a local model" if isinstance(place, Path) else place  # a saved model holds no folder's name
    file = model_file(place, CLIP_CONFIG, "config.json", any_will_do=False)
    config = read_json(file) if file else None
    if file and file.name == CLIP_CONFIG:
        return published_clip(title, place, config, size, **source)
    if not isinstance(config, dict) or "architecture" not in config:
        raise HierMatchError(f"{name} is not a timm or open_clip model: it has neither library's config file.")
    if settings.pretrained and not settings.weights:
        require(weights := model_file(place, *TIMM_WEIGHTS), f"{name} has no {' or '.join(TIMM_WEIGHTS)}.")
        source["weights"] = str(weights)
    backbone = {"name": config["architecture"], **source}
    backbone |= {"model_args": config["model_args"]} if config.get("model_args") else {}
    return _timm(title, backbone, config.get("pretrained_cfg", config), size), None


def _is_folder(name: str) -> bool:
    return os.path.isdir(os.path.expanduser(name))


def _timm(title: str, backbone: dict[str, Any], published: dict[str, Any], size: int | None) -> dict[str, Any]:
    channels, height, width = published.get("input_size") or (3, _SIDE, _SIDE)
    mode, zoom = _TIMM_MODES[published.get("crop_mode") or "center"], published.get("crop_pct") or 0.875
    if "dinov2" in backbone["name"]:  # published at 518 px, which is over five times the work
        height, width, mode, zoom = _SIDE, _SIDE, "stretch", 1.0
    mean, std = ([255 * value for value in published.get(key) or ()] for key in ("mean", "std"))
    shape = (channels, size or height, size or width)
    fill = tuple(map(round, mean * (3 // len(mean)))) if mode == "pad" and mean else (0, 0, 0)
    framing = Framing(shape, mode, zoom, published.get("interpolation") or "bicubic", fill)  # type: ignore[arg-type]
    backbone = {"type": "TimmBackbone", **backbone}
    return {"name": title, "backbone": backbone, "framing": framing, "mean": mean, "std": std}
