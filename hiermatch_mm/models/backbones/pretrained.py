"""Pretrained backbones from timm and mmpretrain, each with its own normalisation and pooling.

Building one touches no weights file. They are read in `init_weights`, which only training calls,
so a saved model needs neither the network nor the original file.
"""

import importlib.util
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import yaml
from mmengine.config import Config
from torch import Tensor, nn

from hiermatch_mm.errors import HierMatchError, did_you_mean, require
from hiermatch_mm.models.backbones.hub import TIMM_WEIGHTS, model_file
from hiermatch_mm.models.backbones.weights import fetch, load_published_weights
from hiermatch_mm.registry import MODELS

_UNUSED_WEIGHTS = "The backbone has a weights file, which pretrained=False would leave unused. Drop one of them."
_NOT_PASSED_ON = {"checkpoint_path", "pretrained_cfg", "pretrained_cfg_overlay", "features_only", "model_name"}
_ODD_SEED = 0x5EED_F11E  # one that no file of weights was initialised with


@MODELS.register_module()
class TimmBackbone(nn.Module):
    """A timm model without its classifier.

    Args:
        name: Such as "resnet18.a1_in1k". A leading "timm/" is dropped.
        weights: A local file to use instead of the published weights.
        pretrained: False starts from random weights.
        model_args: Further arguments of the timm model, which may also be given as keywords.
    """

    needs_input_shape = True

    def __init__(
        self,
        name: str,
        input_shape: Sequence[int],
        weights: str | None = None,
        pretrained: bool = True,
        drop_path_rate: float | None = None,
        model_args: dict[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        import timm

        super().__init__()
        require(pretrained or weights is None, _UNUSED_WEIGHTS)
        for key in {*keywords, *(model_args or ())} & _NOT_PASSED_ON:
            raise HierMatchError(f"TimmBackbone takes no '{key}'. It pools the features, and `weights` names a file.")
        self.name, self.weights, self.pretrained = name.removeprefix("timm/"), weights, pretrained
        known = {*timm.list_models(), *timm.list_models(include_tags=True)}
        if self.name not in known:
            raise HierMatchError(f"timm has no model '{self.name}'. {did_you_mean(self.name, known)}")
        published = timm.get_pretrained_cfg(self.name) or timm.models.PretrainedCfg()
        self.normalisation = [[255 * value for value in values] for values in (published.mean, published.std)]
        self._arguments: dict[str, Any] = {
            **(model_args or {}),
            **keywords,
            "num_classes": 0,
            "drop_path_rate": drop_path_rate,
        }
        self._repository = published.hf_hub_id
        self._files = (published.hf_hub_filename,) if published.hf_hub_filename else TIMM_WEIGHTS
        if published.fixed_input_size:
            self._arguments["img_size"] = tuple(input_shape[1:])
        self.model = timm.create_model(self.name, **self._arguments)

    @staticmethod
    def keywords(arguments: dict[str, Any]) -> set[str]:
        """Return what a config may pass on: the arguments of the classes in the timm module that defines the model."""
        import timm

        name = str(arguments.get("name")).removeprefix("timm/").partition(".")[0]
        module = inspect.getmodule(timm.models.model_entrypoint(name)) if timm.is_model(name) else None
        classes = [kind for _, kind in inspect.getmembers(module, inspect.isclass) if hasattr(kind, "forward_features")]
        return {key for kind in classes for key in inspect.signature(kind).parameters} - {"kwargs", "num_classes"}

    def get_layer_depth(self, name: str) -> tuple[int, int]:
        """Return a parameter's layer and the number of layers, as timm groups them. The last is for what follows."""
        import timm

        model: Any = self.model
        layers = timm.models.group_parameters(model, model.group_matcher(coarse=False), reverse=True)
        last = max(layers.values()) + 1
        return layers[name.removeprefix("model.")], last + 1

    def init_weights(self) -> None:
        import timm

        if not self.pretrained:
            return

        def create(**arguments: Any) -> nn.Module:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(_ODD_SEED)
                return timm.create_model(self.name, **arguments, **self._arguments)

        source: dict[str, Any]
        if self.weights is None:
            source, remedy = {}, "Check the connection, or give the weights as a local file."
            if self._repository and (file := model_file(self._repository, *self._files)):
                source = {"pretrained_cfg_overlay": {"file": str(file), "custom_load": file.suffix == ".npz"}}
        else:
            require(Path(self.weights).is_file(), f"There is no weights file {self.weights}.")
            source = {"pretrained_cfg_overlay": {"file": self.weights, "custom_load": False}}
            remedy = f"Is {self.weights} for this model?"
        try:  # through create_model, which also adapts position embeddings to the image size
            loaded = create(pretrained=True, **source)
        except Exception as error:  # from the hub client, the file reader or the model
            cause = " ".join(str(error).split())[:200]
            raise HierMatchError(f"Cannot load the weights of {self.name} ({cause}). {remedy}") from error
        if self.weights is not None:  # timm passes over weights that a file lacks, which then keep their random start
            for (name, found), start in zip(loaded.named_parameters(), create().parameters(), strict=True):
                is_random = start.min() < start.max() and start.ndim > 1
                require(
                    not (is_random and torch.equal(found, start)), f"The weights of {self.name} lack {name}. {remedy}"
                )
        self.model.load_state_dict(loaded.state_dict())
        self.loaded_from = source.get("pretrained_cfg_overlay", {}).get("file")

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)

    def forward_intermediates(self, images: Tensor, blocks: list[int]) -> tuple[Tensor, list[Tensor]]:
        """Return the output, and those blocks' feature maps."""
        model: Any = self.model
        last, maps = model.forward_intermediates(images, indices=blocks)
        return model.forward_head(last), maps


@MODELS.register_module()
class MMPretrainBackbone(nn.Module):
    """The backbone and neck of a classifier from mmpretrain's model zoo.

    Args:
        name: Such as "resnet18_8xb32_in1k".
        weights: A local checkpoint of that classifier, to use instead of the published one.
        pretrained: False starts from random weights.
    """

    def __init__(self, name: str, weights: str | None = None, pretrained: bool = True) -> None:
        super().__init__()
        require(pretrained or weights is None, _UNUSED_WEIGHTS)
        self.name, self.weights, self.pretrained = name, weights, pretrained
        config, self._url = _look_up(name)
        self.backbone = _build_for_mmpretrain(config.model.backbone)
        self.neck = _build_for_mmpretrain(config.model.neck) if config.model.get("neck") else nn.Identity()
        preprocessing = {**config.get("data_preprocessor", {}), **(config.model.get("data_preprocessor") or {})}
        self.normalisation = [preprocessing.get("mean") or [0.0], preprocessing.get("std") or [1.0]]
        # mmpretrain reads images as BGR, and some models were trained on that.
        self._bgr = not preprocessing.get("to_rgb", False)
        if self._bgr:
            self.normalisation = [list(values)[::-1] for values in self.normalisation]

    def init_weights(self) -> None:
        if not self.pretrained:
            self.backbone.init_weights()
            return
        require(self.weights or self._url, f"mmpretrain publishes no weights for {self.name}.")
        path = Path(self.weights) if self.weights else fetch(self._url)
        weights = load_published_weights(path)
        try:  # mmpretrain's backbones adapt some weights as they load
            missing = self.load_state_dict(weights, strict=False).missing_keys
        except RuntimeError as error:
            raise HierMatchError(f"{path} does not fit {self.name}: {' '.join(str(error).split())[:200]}") from error
        require(not missing, f"{path} does not fit {self.name}: it lacks {', '.join(missing[:3])}.")

    def get_layer_depth(self, name: str) -> tuple[int, int]:
        require(hasattr(self.backbone, "get_layer_depth"), f"mmpretrain's {self.name} has no layer-wise rate decay.")
        return self.backbone.get_layer_depth(name, "backbone.")

    def forward(self, images: Tensor) -> Any:
        return self.neck(self.backbone(torch.flip(images, [1]) if self._bgr else images))


def _build_for_mmpretrain(part: dict[str, Any]) -> Any:
    from mmpretrain.registry import MODELS as THEIRS

    return THEIRS.build({**{key: value for key, value in part.items() if key != "init_cfg"}, "_scope_": "mmpretrain"})


def _look_up(name: str) -> tuple[Config, str]:
    """Read the zoo's index directly: mmpretrain's own reader needs `pkg_resources`, which is gone."""
    package = importlib.util.find_spec("mmpretrain")
    assert package is not None and package.origin is not None
    root = Path(package.origin).parent / ".mim"
    entries: dict[str, Any] = {}
    for index in sorted(root.glob("configs/*/metafile.yml")):
        listed = yaml.load(index.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["Models"]
        entries |= {entry["Name"]: entry for entry in listed if entry.get("Config")}
    if name not in entries:
        raise HierMatchError(f"mmpretrain has no model '{name}'. {did_you_mean(name, entries)}")
    config = Config.fromfile(root / entries[name]["Config"])
    require("backbone" in config.model, f"mmpretrain's {name} is not an image classifier.")
    return config, entries[name].get("Weights") or ""
