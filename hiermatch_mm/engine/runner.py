"""mmengine's Runner, for datasets with a hierarchy and checkpoints of plain data."""

import copy
import logging
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import get_world_size, is_main_process
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper, revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.registry import DefaultScope
from mmengine.runner import Runner

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.datasets import LabelSplit, Splits
from hiermatch_mm.engine import distributed
from hiermatch_mm.engine.allocator import keep_freed_memory
from hiermatch_mm.engine.checkpoint import Checkpoint, load_weights, read_checkpoint
from hiermatch_mm.engine.data import load_data
from hiermatch_mm.engine.embedding import embed
from hiermatch_mm.engine.gpu import apply_gpu_settings
from hiermatch_mm.engine.loader import BatchLoader, LoaderSettings
from hiermatch_mm.engine.precision import wants_amp
from hiermatch_mm.engine.resume import require_same_hierarchy
from hiermatch_mm.engine.state import restore
from hiermatch_mm.engine.work_folder import WorkFolder
from hiermatch_mm.errors import HierMatchError, blame, require
from hiermatch_mm.files import write_text
from hiermatch_mm.registry import MODELS, RUNNERS, SCOPE

DEFAULT_HOOKS = {
    "param_scheduler": {"type": "ParamSchedulerHook"},
    "logger": {"type": "LevelLoggerHook"},
    "pseudo_labels": {"type": "PseudoLabelHook"},
    "held_out": {"type": "HeldOutHook"},
    "checkpoint": {"type": "SafeCheckpointHook"},
}
_PASSED_ON = (
    *("train_cfg", "optim_wrapper", "param_scheduler", "auto_scale_lr", "default_hooks", "custom_hooks"),
    *("data_preprocessor", "load_from", "resume", "launcher", "env_cfg", "log_level", "visualizer", "randomness"),
)
_runners = count()


@RUNNERS.register_module()
class HierMatchRunner(Runner):
    """Loads the dataset first, so that the model is built for its hierarchy.

    Attributes:
        data: The training, validation and test images, with the labels that the run may use.
        folder: The work folder.
        accumulation: Batches per optimizer step.
        while_training: Contexts that hooks enter here are left when training ends, however it does.
    """

    _has_loaded: bool
    label_split: LabelSplit | None

    def __init__(self, cfg: Config, data: Splits | None = None) -> None:
        """`data` takes the place of the config's `dataset` and `split`."""
        cfg = copy.deepcopy(cfg)
        distributed.start(cfg.get("launcher", "none"), **cfg.get("env_cfg", {}).get("dist_cfg", {}))
        if cfg.setdefault("randomness", {}) is None or cfg.randomness.get("seed") is None:
            cfg.randomness = {**(cfg.randomness or {}), "seed": distributed.on_main(lambda: secrets.randbits(31))}
        require(0 <= cfg.randomness.seed < 2**32, f"randomness.seed must be from 0 to 2^32, not {cfg.randomness.seed}.")
        self.data, self.label_split = load_data(cfg) if data is None else (data, None)
        if torch.cuda.is_available():
            self.data = apply_gpu_settings(cfg, self.data)
        else:
            keep_freed_memory()
        self.folder = WorkFolder(cfg.work_dir)
        self.accumulation: int = cfg.optim_wrapper.get("accumulative_counts", 1)
        require(self.accumulation > 0, "optim_wrapper.accumulative_counts must be at least 1.")

        arguments = copy.deepcopy({key: cfg[key] for key in _PASSED_ON if cfg.get(key) is not None})
        arguments["train_dataloader"] = {"part": "train", **cfg.train_dataloader}
        arguments["optim_wrapper"].setdefault("constructor", "GroupedOptimWrapperConstructor")
        for part in ("val", "test"):
            keys = (f"{part}_cfg", f"{part}_evaluator", f"{part}_dataloader")
            if getattr(self.data, part) and all(cfg.get(key) is not None for key in keys):
                arguments |= {key: copy.deepcopy(cfg[key]) for key in keys}
                arguments[f"{part}_dataloader"]["part"] = part
        # mmengine keeps loggers by name for good, and its own names only change once a second.
        name, number = cfg.get("experiment_name") or Path(cfg.filename or "run").stem, next(_runners)
        self._compile = cfg.pop("compile", False)  # mmengine would compile the optimizer step too
        super().__init__(
            copy.deepcopy(cfg.model),
            cfg.work_dir,
            default_scope=SCOPE,
            experiment_name=f"{name}-{number}" if number else name,
            cfg=cfg,
            **arguments,
        )
        self.console.setLevel(self._console_level)

    @classmethod
    def from_cfg(cls, cfg: Config) -> "HierMatchRunner":
        return cls(cfg)

    @property
    def module(self) -> HierMatch:
        """The model without its DDP wrapper."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    @property
    def batch_size(self) -> int:
        """Finest-labelled images per process and batch."""
        return LoaderSettings(**self.cfg.train_dataloader).per_process(get_world_size() * self.accumulation)

    @property
    def global_batch_size(self) -> int:
        return self.batch_size * get_world_size() * self.accumulation

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        """Give the log a folder of its own, even if another start had one in the same second."""
        super().setup_env(env_cfg)
        names = (f"{self.timestamp}_{number}" if number > 1 else self.timestamp for number in count(1))
        self._timestamp = distributed.on_main(
            lambda: next(name for name in names if not (self.folder.path / name).exists())
        )

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """Send the pages of environment and config to the log file only."""
        logger = super().build_logger(*args, **kwargs)
        self.console: logging.Handler = logger.handlers[0]
        self._console_level = self.console.level
        self.console.setLevel(max(logging.WARNING, self._console_level))
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        with blame("visualizer"):
            built = super().build_visualizer(visualizer)
            built.add_scalars({})  # backends import their libraries on first use
        return built

    def build_model(self, model: Any) -> HierMatch:
        facts = {"hierarchy": self.data.hierarchy, "image_shape": self.data.train.images.shape}
        built = MODELS.build(model, default_args=facts)
        built.classifier.amp_in_training = wants_amp(self.cfg)
        if self._compile:
            built.classifier.compile(**(self._compile if isinstance(self._compile, dict) else {}))
        return built

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: HierMatch) -> torch.nn.Module:
        if torch.cuda.is_available():
            return super().wrap_model(model_wrapper_cfg, model)
        if not self.distributed:  # mmengine would move it to Apple's MPS, where nothing has been tested
            return revert_sync_batchnorm(model)
        require(not self.cfg.get("sync_bn"), "sync_bn needs GPUs: PyTorch has no SyncBatchNorm for the CPU.")
        require(model_wrapper_cfg is None, "model_wrapper_cfg needs GPUs.")
        unused = self.cfg.get("find_unused_parameters", False)
        return MMDistributedDataParallel(model, device_ids=None, broadcast_buffers=False, find_unused_parameters=unused)

    def build_dataloader(self, dataloader: dict[str, Any], seed: int | None = None, **_: Any) -> BatchLoader:
        dataloader = copy.deepcopy(dict(dataloader))
        part = dataloader.pop("part")
        if self.module.classifier.frozen:
            self._embed(part)
        sampler: dict[str, Any]
        if part == "train":
            if not self.module.algorithm.unlabelled_views:
                dataloader["sampler"] = {**(dataloader.get("sampler") or {}), "unlabelled_ratio": 0}
            sampler = {"type": "HierarchicalSampler", "batch_size": self.batch_size, "seed": self.cfg.randomness.seed}
        else:
            sampler = {"type": "EvalSampler", "batch_size": LoaderSettings(**dataloader).per_process(get_world_size())}
        return BatchLoader(getattr(self.data, part), LoaderSettings(**dataloader), sampler)

    def build_optim_wrapper(self, optim_wrapper: Any) -> OptimWrapper:
        with blame("optim_wrapper"), self.file_log_only():  # it logs a line per parameter
            return super().build_optim_wrapper(optim_wrapper)

    def scale_lr(self, optim_wrapper: OptimWrapper, auto_scale_lr: dict[str, Any] | None = None) -> None:
        if auto_scale_lr and auto_scale_lr.get("enable"):
            require(auto_scale_lr.get("base_batch_size"), "--auto-scale-lr needs auto_scale_lr.base_batch_size.")
            ratio = self.global_batch_size / auto_scale_lr["base_batch_size"]
            self.logger.info(f"The learning rate is scaled by {ratio:g} for the global batch.")
            for group in optim_wrapper.param_groups:
                group["lr"] *= ratio

    def build_param_scheduler(self, scheduler: Any) -> Any:
        schedulers = [
            {"by_epoch": False, **part} for part in (scheduler if isinstance(scheduler, list) else [scheduler])
        ]
        require(
            not any(part["by_epoch"] for part in schedulers), "param_scheduler needs by_epoch=False: runs count steps."
        )
        with blame("param_scheduler"):
            return super().build_param_scheduler(schedulers)

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        """mmengine's own defaults read every loss from the device, and keep it, at every step."""
        for hook in (DEFAULT_HOOKS | dict(hooks or {})).values():
            if hook is not None:
                self.register_hook(copy.copy(hook))

    def dump_config(self) -> None:
        """Do nothing: `train` saves the config, once it knows that the folder holds no other run."""

    def train(self) -> torch.nn.Module:
        distributed.on_main(self._claim_folder)
        try:
            with DefaultScope.overwrite_default_scope(SCOPE), ExitStack() as self.while_training:
                self.module.prepare(self.data.train.labels)
                return super().train()
        finally:
            self.folder.unlock()

    def load_or_resume(self) -> None:
        """`resume` is True or a checkpoint's path. `load_from` only gives a fresh run its weights."""
        if self._has_loaded:
            return
        resume, load_from = self.cfg.get("resume"), self.cfg.get("load_from")
        if isinstance(resume, str):
            self.resume(resume)
        elif resume and (newest := distributed.on_main(lambda: self.folder.newest(self.logger.warning))):
            restore(self, *newest)
        else:
            if resume:
                self.logger.info(f"{self.folder.path} has no checkpoint yet, so the run starts afresh.")
                distributed.on_main(self.folder.set_aside_best)
            if load_from:
                self.load_checkpoint(load_from)
        self._has_loaded = True

    def resume(self, filename: str | Path, **_: Any) -> None:
        restore(self, Path(filename), distributed.on_main(lambda: read_checkpoint(Path(filename))))
        self._has_loaded = True

    def load_checkpoint(self, filename: str | Path, **_: Any) -> Checkpoint:
        """Load the classifier's evaluated weights, and nothing else of that run."""
        checkpoint = distributed.on_main(lambda: read_checkpoint(Path(filename)))
        require_same_hierarchy(checkpoint["meta"], self.data.hierarchy, filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(self.module.classifier, checkpoint["state_dict"], filename, prefix="classifier.")
        self._has_loaded = True
        return checkpoint

    def save_checkpoint(self, out_dir: str | Path, filename: str, **kwargs: Any) -> None:
        raise HierMatchError("Checkpoints are written by SafeCheckpointHook. mmengine's CheckpointHook cannot be used.")

    def save_settings(self) -> None:
        """Put the config and the label split in the work folder."""
        if is_main_process():
            path = self.folder.path / Path(self.cfg.filename or "config.py").with_suffix(".py").name
            if not (self.cfg.filename and path.resolve() == Path(self.cfg.filename).resolve()):
                extra = f"compile = {self._compile!r}\n" if self._compile else ""
                write_text(path, self.cfg.pretty_text + extra)
            if self.label_split is not None:
                self.label_split.save(self.folder.split)

    def _embed(self, part: str) -> None:
        """Put a frozen backbone's features in place of one part's images."""
        require(get_world_size() == 1, "A frozen backbone's head trains in one process. Start without a launcher.")
        if part == "train":
            self.module.init_weights()
        if (load_from := self.cfg.get("load_from")) and not self._has_loaded:  # its backbone may be another
            load_weights(
                self.module.classifier, read_checkpoint(Path(load_from))["state_dict"], load_from, "classifier."
            )
        features = embed(self.module, getattr(self.data, part))
        self.data = replace(self.data, **{part: features})  # type: ignore[arg-type]
        if part == "train":
            self.module.classifier.centre.copy_(features.images.load(features.indices).mean(dim=0))

    def _claim_folder(self) -> None:
        self.folder.lock()
        try:
            self.folder.require_free(self.cfg.get("resume"))
        except HierMatchError:
            self.folder.unlock()
            raise

    @contextmanager
    def file_log_only(self) -> Iterator[None]:
        self.console.setLevel(max(logging.WARNING, self._console_level))
        try:
            yield
        finally:
            self.console.setLevel(self._console_level)
