"""Finds mistyped types, options and values before anything is built."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from mmengine.config import Config
from mmengine.registry import Registry

from hiermatch_mm import registry
from hiermatch_mm.config.signatures import fits, in_words, parameters
from hiermatch_mm.datasets import SplitSettings
from hiermatch_mm.engine.gpu import GpuSettings
from hiermatch_mm.engine.loader import LoaderSettings
from hiermatch_mm.engine.precision import CpuSettings
from hiermatch_mm.engine.runner import DEFAULT_HOOKS
from hiermatch_mm.errors import HierMatchError, did_you_mean, nearest, require


# mmengine reads these sections with `.get`, which would pass over a mistyped key.
@dataclass
class _Randomness:
    seed: int | None = None
    deterministic: bool = False
    diff_rank_seed: bool = False


@dataclass
class _AutoScaleLR:
    enable: bool = False
    base_batch_size: int | None = None


@dataclass
class _Environment:
    cudnn_benchmark: bool = False
    mp_cfg: dict[str, Any] | None = None
    dist_cfg: dict[str, Any] | None = None
    resource_limit: int = 4096


@dataclass
class _Multiprocessing:
    mp_start_method: Literal["fork", "spawn", "forkserver"] = "fork"
    opencv_num_threads: int = 0


@dataclass
class _ProcessGroup:
    backend: Literal["nccl", "gloo"] | None = None
    timeout: int = 1800


@dataclass(frozen=True)
class Slot:
    """A place in a config that holds a part.

    Attributes:
        kind: The registry that its `type` names, or the class whose arguments it holds.
        default: Its type if it names none.
        supplied: Arguments that the runner provides.
        extra: Keys that mmengine takes out before it builds the part.
    """

    kind: Registry | type
    default: str | None = None
    supplied: Collection[str] = ()
    extra: Collection[str] = ()


_MODEL_PART = Slot(registry.MODELS, supplied=("hierarchy", "in_features", "image_shape", "input_shape"))
_PREPROCESSOR = Slot(registry.MODELS, "ViewPreprocessor")
_HOOK = Slot(registry.HOOKS, extra=("priority",))
_LOOP = ("runner", "dataloader", "evaluator")

# Each top-level key, with its slot or the type of its value.
SECTIONS: dict[str, Any] = {
    "model": _MODEL_PART,
    "data_preprocessor": _PREPROCESSOR,
    "dataset": Slot(registry.DATASETS),
    "split": Slot(SplitSettings),
    "cross_validation": int,
    **dict.fromkeys(("train_dataloader", "val_dataloader", "test_dataloader"), Slot(LoaderSettings)),
    **dict.fromkeys(("val_evaluator", "test_evaluator"), Slot(registry.METRICS)),
    "train_cfg": Slot(registry.LOOPS, supplied=_LOOP),
    "val_cfg": Slot(registry.LOOPS, supplied=_LOOP),
    "test_cfg": Slot(registry.LOOPS, "TestLoop", _LOOP),
    "optim_wrapper": Slot(registry.OPTIM_WRAPPERS, "OptimWrapper", extra=("constructor", "paramwise_cfg")),
    "param_scheduler": Slot(registry.PARAM_SCHEDULERS, supplied=("optimizer", "param_name"), extra=("end",)),
    "auto_scale_lr": Slot(_AutoScaleLR),
    "default_hooks": dict,
    "custom_hooks": _HOOK,
    "visualizer": Slot(registry.VISUALIZERS),
    "cpu": Slot(CpuSettings),
    "gpu": Slot(GpuSettings),
    "env_cfg": Slot(_Environment),
    "randomness": Slot(_Randomness),
    "launcher": Literal["none", "pytorch", "slurm"],
    "log_level": Literal["DEBUG", "INFO", "WARNING", "ERROR"],
    "sync_bn": Literal["torch"],
    "default_scope": Literal["hiermatch_mm"],
    "compile": bool | dict[str, Any],
    "resume": bool | str,
    "find_unused_parameters": bool,
    **dict.fromkeys(("work_dir", "load_from", "experiment_name", "runner_type"), str),
    **dict.fromkeys(("model_wrapper_cfg", "custom_imports"), dict),
}
_MULTIPLIERS = ("bias_lr", "bias_decay", "norm_decay", "dwconv_decay", "flat_decay", "dcn_offset_lr")
_PARAMWISE = {"custom_keys", "bypass_duplicate", *(f"{name}_mult" for name in _MULTIPLIERS)}
_REQUIRED = ("model", "dataset", "train_dataloader", "train_cfg", "optim_wrapper")

# Arguments that are parts themselves.
_NESTED = {
    **dict.fromkeys(("backbone", "neck", "head", "algorithm"), _MODEL_PART),
    **dict.fromkeys(("weak", "strong", "test"), Slot(registry.TRANSFORMS)),
    "sampler": Slot(registry.DATA_SAMPLERS, supplied=("dataset", "batch_size", "rank", "world_size")),
    "optimizer": Slot(registry.OPTIMIZERS, supplied=("params",)),
    "vis_backends": Slot(registry.VISBACKENDS, extra=("name", "save_dir")),
    "mp_cfg": Slot(_Multiprocessing),
    "dist_cfg": Slot(_ProcessGroup),
}


def check_config(cfg: Config) -> None:
    """Raise an error for the first key, type or value that no part would take."""
    for key in _REQUIRED:
        require(cfg.get(key) is not None, f"{cfg.filename or 'The config'} has no '{key}', so it cannot be run.")
    for key, value in cfg.to_dict().items():
        if key not in SECTIONS:
            # Configs may keep variables of their own, but not ones that look like a section.
            match = nearest(key, SECTIONS, cutoff=0.85)
            require(match is None, f"{cfg.filename}: '{key}' is not a setting. Did you mean '{match}'?")
        elif value is None:
            continue
        elif isinstance(SECTIONS[key], Slot):
            _check_slot(key, value, SECTIONS[key], many=key.endswith(("hooks", "scheduler", "evaluator")))
        else:
            require(fits(value, SECTIONS[key]), f"{key} must be {in_words(SECTIONS[key])}, not {value!r}.")
    require(cfg.model.get("frozen") or not cfg.get("cross_validation"), "cross_validation needs model.frozen=True.")
    require(not cfg.model.get("data_preprocessor"), "Set data_preprocessor at the top level, not under model.")
    hooks = cfg.get("default_hooks") or {}
    for name, hook in hooks.items():
        others = {*DEFAULT_HOOKS, *hooks} - {name}
        if hook is not None:
            _check_slot(f"default_hooks.{name}", hook, _HOOK, siblings=others)
        elif name not in DEFAULT_HOOKS and nearest(name, others, cutoff=0.7):
            raise HierMatchError(f"There is no hook '{name}' to turn off. {did_you_mean(name, others)}")
    for key in (cfg.optim_wrapper.get("paramwise_cfg") or {}).keys() - _PARAMWISE:
        raise HierMatchError(f"There is no option 'optim_wrapper.paramwise_cfg.{key}'. {did_you_mean(key, _PARAMWISE)}")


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
        part = kind.get(name)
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
    options = {*named, *slot.extra} - set(slot.supplied)
    ours = part.__module__.startswith(registry.SCOPE)
    for key, value in arguments.items():
        require(key in options or takes_others, f"There is no option '{where}.{key}'. {did_you_mean(key, options)}")
        if key not in named:
            continue
        annotation, default = named[key].annotation, named[key].default
        if not ours:  # other libraries' annotations are too loose to enforce
            annotation = float if type(default) in (int, float) and isinstance(value, str) else Any
        require(fits(value, annotation), f"{where}.{key} must be {in_words(annotation)}, not {value!r}.")
        if key in _NESTED and isinstance(value, dict | list | tuple) and (ours or slot is not _MODEL_PART):
            _check_slot(f"{where}.{key}", value, _NESTED[key], many=True)
    if ours:
        for key in options - {*arguments, *slot.extra}:
            require(named[key].default is not inspect.Parameter.empty, f"{where} needs '{key}'.")
