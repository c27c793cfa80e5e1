"""Refuses every key that nothing would use, and mistyped types and values, before anything is built."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

import torch
from mmengine.config import Config
from mmengine.hooks import EMAHook
from mmengine.registry import Registry
from torch.nn.utils import clip_grad_norm_, clip_grad_value_

from hiermatch_mm import registry
from hiermatch_mm.artifacts.inputs import flatten
from hiermatch_mm.augment.per_image import find_transform
from hiermatch_mm.config.sections import (
    ALGORITHM,
    ELSEWHERE,
    FROZEN_SECTIONS,
    HOOK,
    MODEL_PART,
    NESTED,
    PARAMWISE,
    REQUIRED,
    SECTIONS,
    Slot,
)
from hiermatch_mm.config.signatures import parameters, require_type
from hiermatch_mm.config.variables import unread_names
from hiermatch_mm.encoders.settings import FrozenSettings, is_frozen
from hiermatch_mm.engine.hooks.choice import DEFAULT_HOOKS
from hiermatch_mm.engine.schedule import loop_settings
from hiermatch_mm.errors import HierMatchError, did_you_mean, nearest, require
from hiermatch_mm.estimators.head import HeadSettings


def check_config(cfg: Config) -> None:
    """Raise an error for the first key, type or value that no part would take.

    The config's own variables are then removed, since a saved copy of it would not read them.
    """
    frozen = is_frozen(cfg)
    _refuse_stock_data(cfg)
    for key in ("model", "dataset") if frozen else REQUIRED:
        require(cfg.get(key) is not None, f"{cfg.filename or 'The config'} has no '{key}', so it cannot be run.")
    _drop_variables(cfg)
    _check_kind(cfg, frozen)
    sections = FROZEN_SECTIONS if frozen else SECTIONS
    for key, value in cfg.to_dict().items():
        if value is None or key not in sections:
            continue
        if isinstance(sections[key], Slot):
            value = (
                loop_settings(key, value) if sections[key].kind is registry.LOOPS and isinstance(value, dict) else value
            )
            _check_slot(key, value, sections[key], many=key.endswith(("hooks", "scheduler", "evaluator")))
        else:
            require_type(key, value, sections[key])
    if frozen:
        return
    if cfg.get("runner_type"):
        _resolve("runner", cfg.runner_type, registry.RUNNERS)
    if isinstance(cfg.get("compile"), dict):
        _check_slot("compile", cfg.compile, Slot(torch.compile, supplied=("model",)))
    if (clipping := cfg.optim_wrapper.get("clip_grad")) is not None:
        _check_clipping(clipping)
    require(not cfg.model.get("data_preprocessor"), "Set data_preprocessor at the top level, not under model.")
    hooks = cfg.get("default_hooks") or {}
    for name, hook in hooks.items():
        others = {*DEFAULT_HOOKS, *hooks} - {name}
        if hook is not None:
            _check_slot(f"default_hooks.{name}", hook, HOOK, siblings=others)
        elif name not in DEFAULT_HOOKS and nearest(name, others, cutoff=0.7):
            raise HierMatchError(f"There is no hook '{name}' to turn off. {did_you_mean(name, others)}")
    for key in (cfg.optim_wrapper.get("paramwise_cfg") or {}).keys() - PARAMWISE:
        raise HierMatchError(f"There is no option 'optim_wrapper.paramwise_cfg.{key}'. {did_you_mean(key, PARAMWISE)}")


def _refuse_stock_data(cfg: Config) -> None:
    """Say where the data settings of an mmpretrain config go here."""
    advice = "An mmpretrain dataset goes in dataset=dict(type='MMPretrainDataset', train=..., taxonomy=...)."
    if isinstance(dataset := cfg.get("dataset"), Mapping) and isinstance(name := dataset.get("type"), str):
        require(not name.startswith("mmpretrain."), f"{name} has no class tree. {advice}")
    for key in ("train_dataloader", "val_dataloader", "test_dataloader"):
        loader = cfg.get(key) if isinstance(cfg.get(key), Mapping) else {}
        cause = f"{key}.dataset is for mmengine's own Runner, as in configs/examples/stock_runner.py."
        require("dataset" not in loader, f"{cause} This tool reads the top-level dataset. {advice}")
        sampler: Any = loader.get("sampler") if isinstance(loader.get("sampler"), Mapping) else {}
        require(
            str(sampler.get("type")).rpartition(".")[2]
            not in ("DefaultSampler", "InfiniteSampler", "RepeatAugSampler"),
            f"{key}.sampler yields single images, and batches here mix labelled and unlabelled ones. Remove it.",
        )


def _drop_variables(cfg: Config) -> None:
    """A name that starts with an underscore is the user's own, for their parts to read."""
    others = {key for key in cfg.to_dict() if key not in SECTIONS and not key.startswith("_")}
    for key in unread_names(cfg, others):
        homes = [dotted for dotted, _ in flatten(cfg.to_dict()) if dotted.endswith(f".{key}")]
        match = nearest(key, SECTIONS, cutoff=0.75) or next(iter(homes), None)
        hint = ELSEWHERE.get(key) or (f"Did you mean '{match}'?" if match else f"Remove it, or name it '_{key}'.")
        raise HierMatchError(f"{cfg.filename or 'The config'}: '{key}' is not a setting, and nothing reads it. {hint}")
    for key in others:
        cfg.pop(key)


def _check_clipping(clipping: Any) -> None:
    where, ways = "optim_wrapper.clip_grad", {"norm": clip_grad_norm_, "value": clip_grad_value_}
    require(isinstance(clipping, Mapping), f"{where} must be a dict, not {clipping!r}.")
    way = clipping.get("type", "norm")
    require(way in ways, f"{where}.type must be 'norm' or 'value', not {way!r}.")
    _check_slot(where, clipping, Slot(ways[way], supplied=("parameters",), extra=("type",)))
    limit = "max_norm" if way == "norm" else "clip_value"
    require(limit in clipping, f"{where} needs '{limit}'.")


def _check_kind(cfg: Config, frozen: bool) -> None:
    """Refuse the settings of a trained network in a frozen config, and the other way round."""
    require(isinstance(cfg.model, Mapping), f"model must be a dict, not {cfg.model!r}.")
    if not frozen:
        advice = "Inherit from configs/recipes/frozen.py, and name the backbone in model.encoders."
        require(not cfg.model.pop("frozen", False), f"model.frozen is no longer a setting. {advice}")
        require(not cfg.get("cross_validation"), f"cross_validation needs frozen encoders. {advice}")
        return
    require(
        "backbone" not in cfg.model, "The frozen recipe has no model.backbone. Set model.encoders=[dict(name=...)]."
    )
    require(cfg.model.get("encoders"), "model.encoders must list at least one encoder.")
    unused = [key for key in SECTIONS if key not in FROZEN_SECTIONS and cfg.get(key) is not None]
    for key in unused + [f"model.{key}" for key in ("algorithm", "lift_rare", "frozen") if key in cfg.model]:
        raise HierMatchError(f"{key} has no meaning in the frozen recipe, which trains no network. Remove it.")


def _check_slot(where: str, value: Any, slot: Slot, many: bool = False, siblings: Collection[str] = ()) -> None:
    if many and isinstance(value, list | tuple):
        for number, item in enumerate(value):
            _check_slot(f"{where}.{number}", item, slot)
        return
    require(isinstance(value, Mapping), f"{where} must be a dict, not {value!r}.")
    arguments = {key: item for key, item in value.items() if key not in ("_scope_", "_delete_")}
    if isinstance(slot.kind, Registry):
        name = arguments.pop("type", slot.default)
        hint = did_you_mean(where.rpartition(".")[2], siblings) if siblings else ""
        require(name is not None, f"{where} has no 'type'. {hint}".strip())
        scope = value.get("_scope_")
        part = _resolve(where, f"{scope}.{name}" if scope and "." not in name else name, slot.kind)
    else:
        part = slot.kind
    _check_arguments(where, arguments, part, slot)


def _resolve(where: str, name: Any, kind: Registry) -> Any:
    if callable(name):
        return name
    require(isinstance(name, str), f"{where}.type must be a name, not {name!r}.")
    try:
        part = find_transform(name) if kind is registry.TRANSFORMS else kind.get(name)
    except RuntimeError:
        part = None
    except ImportError as error:
        raise HierMatchError(f"{where}.type is '{name}', which cannot be imported: {error}") from error
    if not callable(part):
        root = kind.root
        names = [*kind.module_dict, *root.module_dict]
        for scope, child in root.children.items():
            names += [f"{scope}.{other}" for other in child.module_dict if child is not kind]
        raise HierMatchError(f"{where}.type: there is no '{name}'. {did_you_mean(name, names)}")
    return part


def _check_arguments(where: str, arguments: dict[str, Any], part: Any, slot: Slot) -> None:
    named, takes_others = parameters(part)
    if part is EMAHook:  # it hands its other arguments to the average
        average = _resolve(f"{where}.ema_type", arguments.get("ema_type", named["ema_type"].default), registry.MODELS)
        named |= {key: value for key, value in parameters(average)[0].items() if key != "model"}
    options = {*named, *slot.extra} - set(slot.supplied)
    if arguments.keys() - options and hasattr(part, "keywords"):
        options |= part.keywords(arguments)
    ours = part.__module__.startswith(registry.SCOPE) and slot.kind is not registry.OPTIMIZERS  # those take torch's
    for key, value in arguments.items():
        if key not in options and not takes_others:
            hint = did_you_mean(key, options)
            if isinstance(slot.kind, Registry) and not nearest(key, options, cutoff=0.75):
                hint += f" If it is inherited from a part of another type, add _delete_=True to {where}."
            raise HierMatchError(f"There is no option '{where}.{key}'. {hint.strip()}")
        if key not in named:
            if slot is ALGORITHM and key == "loss" and value is not None:
                _check_slot(f"{where}.loss", value, MODEL_PART)
            continue
        annotation, default = named[key].annotation, named[key].default
        if not ours:  # other libraries' annotations are too loose to enforce
            annotation = float if type(default) in (int, float) and isinstance(value, str) else Any
        require_type(f"{where}.{key}", value, annotation)
        is_dataset = slot.kind is registry.DATASETS  # its `test` is no pipeline
        if (
            key in NESTED
            and isinstance(value, dict | list | tuple)
            and not is_dataset
            and (ours or slot not in (MODEL_PART, ALGORITHM))
        ):
            is_frozen_head = key == "head" and part is FrozenSettings
            _check_slot(f"{where}.{key}", value, Slot(HeadSettings) if is_frozen_head else NESTED[key], many=True)
    if ours:
        for key in (options & named.keys()) - {*arguments, *slot.extra}:
            require(named[key].default is not inspect.Parameter.empty, f"{where} needs '{key}'.")
