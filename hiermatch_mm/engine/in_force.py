"""A config with the defaults of its parts written out, as the record of a run."""

import inspect
from typing import Any

from mmengine.config import Config
from mmengine.registry import Registry

from hiermatch_mm import registry

_REGISTRIES = {
    "model": (registry.MODELS,),
    "data_preprocessor": (registry.MODELS, registry.TRANSFORMS),
    "dataset": (registry.DATASETS,),
    "train_dataloader": (registry.DATA_SAMPLERS,),
    "optim_wrapper": (registry.OPTIMIZERS,),
    "param_scheduler": (registry.PARAM_SCHEDULERS,),
    "default_hooks": (registry.HOOKS,),
}
_FROM_THE_RUNNER = {"model": ("image_shape", "input_shape", "keep_ratio"), "train_dataloader": ("seed",)}


def with_defaults(cfg: Config) -> Config:
    """Return a copy that runs the same, and states every plain setting of our parts and of the optimizer."""
    content = cfg.to_dict()
    if "train_dataloader" in content:
        loader = content["train_dataloader"]
        loader["sampler"] = {"type": "HierarchicalSampler", **(loader.get("sampler") or {})}
    for section in _REGISTRIES.keys() & content.keys():
        content[section] = _filled(content[section], _REGISTRIES[section], _FROM_THE_RUNNER.get(section, ()))
    return Config(content)


def _filled(value: Any, registries: tuple[Registry, ...], passed_over: tuple[str, ...]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_filled(item, registries, passed_over) for item in value)
    if not isinstance(value, dict):
        return value
    given = {key: _filled(item, registries, passed_over) for key, item in value.items()}
    defaults = {} if "_scope_" in value else _defaults(value.get("type"), registries)
    return given | {key: item for key, item in defaults.items() if key not in given and key not in passed_over}


def _defaults(name: Any, registries: tuple[Registry, ...]) -> dict[str, Any]:
    for kind in registries if isinstance(name, str) else ():
        if part := kind.module_dict.get(name) or (kind is registry.OPTIMIZERS and kind.get(name)):
            parameters = inspect.signature(part).parameters.values()
            return {parameter.name: parameter.default for parameter in parameters if _is_plain(parameter.default)}
    return {}


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | str) or (isinstance(value, float) and abs(value) < float("inf"))
