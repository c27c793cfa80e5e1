"""What a config may hold: its sections, and the parts that each takes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

from mmengine.registry import LOG_PROCESSORS, Registry

from hiermatch_mm import registry
from hiermatch_mm.datasets import SplitSettings
from hiermatch_mm.datasets.loader import LoaderSettings
from hiermatch_mm.encoders.published import EncoderSettings
from hiermatch_mm.encoders.settings import FrozenSettings
from hiermatch_mm.engine.gpu import GpuSettings
from hiermatch_mm.engine.precision import CpuSettings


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


@dataclass
class _Imports:
    imports: str | list[str]
    allow_failed_imports: bool = False


@dataclass(frozen=True)
class Slot:
    """A place in a config that holds a part.

    Attributes:
        kind: The registry that its `type` names, or the class or function whose arguments it holds.
        default: Its type if it names none.
        supplied: Arguments that the runner provides.
        extra: Keys that mmengine takes out before it builds the part.
    """

    kind: Registry | Callable[..., Any]
    default: str | None = None
    supplied: Collection[str] = ()
    extra: Collection[str] = ()


_FACTS = ("hierarchy", "in_features", "num_features", "image_shape", "input_shape")
MODEL_PART = Slot(registry.MODELS, supplied=_FACTS)
ALGORITHM = Slot(registry.MODELS, supplied=_FACTS, extra=("loss",))
_PREPROCESSOR = Slot(registry.MODELS, "ViewPreprocessor")
HOOK = Slot(registry.HOOKS, extra=("priority",))
_LOOP = ("runner", "dataloader", "evaluator")

# Each top-level key, with its slot or the type of its value.
SECTIONS: dict[str, Any] = {
    "model": Slot(registry.MODELS, supplied=(*_FACTS, "whole_tree", "keep_ratio")),
    "data_preprocessor": _PREPROCESSOR,
    "dataset": Slot(registry.DATASETS),
    "split": Slot(SplitSettings),
    "cross_validation": int,
    **dict.fromkeys(("train_dataloader", "val_dataloader", "test_dataloader"), Slot(LoaderSettings)),
    **dict.fromkeys(("val_evaluator", "test_evaluator"), Slot(registry.METRICS)),
    "train_cfg": Slot(registry.LOOPS, "StepLoop", _LOOP),
    "val_cfg": Slot(registry.LOOPS, "StoppableValLoop", _LOOP),
    "test_cfg": Slot(registry.LOOPS, "TestLoop", _LOOP),
    "optim_wrapper": Slot(registry.OPTIM_WRAPPERS, "OptimWrapper", extra=("constructor", "paramwise_cfg")),
    "param_scheduler": Slot(
        registry.PARAM_SCHEDULERS, supplied=("optimizer", "param_name"), extra=("end", "convert_to_iter_based")
    ),
    "log_processor": Slot(LOG_PROCESSORS, "LogProcessor"),
    "auto_scale_lr": Slot(_AutoScaleLR),
    "default_hooks": dict,
    "custom_hooks": HOOK,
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
    **dict.fromkeys(("work_dir", "load_from", "experiment_name", "runner_type", "device"), str),
    **dict.fromkeys(("activation_checkpointing", "efficient_conv_bn_eval"), str | list[str]),
    "model_wrapper_cfg": Slot(registry.MODEL_WRAPPERS, "MMDistributedDataParallel", ("module",)),
    "custom_imports": Slot(_Imports),
}
# What other OpenMMLab configs keep at the top level, and where that is set here.
ELSEWHERE = {
    "optimizer": "Set optim_wrapper.optimizer.",
    "optimizer_config": "Set optim_wrapper.clip_grad or optim_wrapper.accumulative_counts.",
    "fp16": "Set gpu.amp, or optim_wrapper.type='AmpOptimWrapper'.",
    "lr_config": "Set param_scheduler.",
    "checkpoint_config": "Set default_hooks.checkpoint.",
    "log_config": "Set default_hooks.logger.",
    **dict.fromkeys(("runner", "total_epochs", "max_epochs"), "Set train_cfg.max_iters or train_cfg.max_epochs."),
    "resume_from": "Set resume.",
}
_MULTIPLIERS = ("bias_lr", "bias_decay", "norm_decay", "dwconv_decay", "flat_decay", "dcn_offset_lr")
PARAMWISE = {"custom_keys", "layer_decay_rate", "bypass_duplicate", *(f"{name}_mult" for name in _MULTIPLIERS)}
# All that a model on frozen encoders reads.
FROZEN_SECTIONS = {
    **{key: SECTIONS[key] for key in ("dataset", "split", "cross_validation", "randomness", "device", "work_dir")},
    **{key: SECTIONS[key] for key in ("resume", "launcher", "custom_imports", "default_scope")},
    "model": Slot(FrozenSettings),
}
REQUIRED = ("model", "dataset", "train_dataloader", "train_cfg", "optim_wrapper")

# Arguments that are parts themselves.
NESTED = {
    **dict.fromkeys(("backbone", "neck", "head"), MODEL_PART),
    "algorithm": ALGORITHM,
    "peft": Slot(registry.MODELS, supplied=("backbone", "example")),
    "encoders": Slot(EncoderSettings),
    **dict.fromkeys(("weak", "strong", "test"), Slot(registry.TRANSFORMS)),
    "sampler": Slot(registry.DATA_SAMPLERS, supplied=("dataset", "batch_size", "rank", "world_size")),
    "optimizer": Slot(registry.OPTIMIZERS, supplied=("params",)),
    "vis_backends": Slot(registry.VISBACKENDS, extra=("name", "save_dir")),
    "mp_cfg": Slot(_Multiprocessing),
    "dist_cfg": Slot(_ProcessGroup),
}
