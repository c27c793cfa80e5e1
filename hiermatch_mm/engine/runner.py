"""mmengine's Runner, for datasets with a hierarchy and checkpoints of plain data."""

import copy
import logging
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import get_world_size
from mmengine.hooks import EMAHook
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper, revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.registry import DefaultScope
from mmengine.runner import Runner

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.artifacts.checkpoint import Checkpoint, load_weights, read_checkpoint
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.datasets import LabelSplit, Source, Splits
from hiermatch_mm.engine import distributed
from hiermatch_mm.engine.allocator import keep_freed_memory
from hiermatch_mm.engine.compat import lend_find_loader
from hiermatch_mm.engine.data import files_named, load_data
from hiermatch_mm.engine.device import cannot_compile, training_device
from hiermatch_mm.engine.gpu import apply_gpu_settings
from hiermatch_mm.engine.hooks import FusedEMAHook
from hiermatch_mm.engine.loader import BatchLoader, LoaderSettings
from hiermatch_mm.engine.precision import strides_over_one_pixel, wants_amp
from hiermatch_mm.engine.resume import describe_files, require_same_hierarchy
from hiermatch_mm.engine.start import claim_folder, find_checkpoint
from hiermatch_mm.engine.state import restore, start_afresh, take_statistics
from hiermatch_mm.errors import HierMatchError, blame, did_you_mean, require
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
        first_files: Checksums of the files that the model's first weights come from.
        compile_cfg: The config's `compile`, which is kept from mmengine.
        accumulation: Batches per optimizer step.
        while_training: Contexts that hooks enter here are left when training ends, however it does.
    """

    _has_loaded: bool
    label_split: LabelSplit | None

    def __init__(self, cfg: Config, data: Splits | Source | None = None) -> None:
        """`data` takes the place of the config's `dataset`, and as `Splits` of its `split` too."""
        cfg = copy.deepcopy(cfg)
        distributed.start(cfg)
        self.device = training_device(cfg.get("device"))
        if cfg.setdefault("randomness", {}) is None or cfg.randomness.get("seed") is None:
            cfg.randomness = {**(cfg.randomness or {}), "seed": distributed.on_main(lambda: secrets.randbits(31))}
        require(0 <= cfg.randomness.seed < 2**32, f"randomness.seed must be from 0 to 2^32, not {cfg.randomness.seed}.")
        self.data, self.label_split = (data, None) if isinstance(data, Splits) else load_data(cfg, data)
        require(self.data.train.labels.counts[0], "No training image has a label. Only the frozen recipe does without.")
        if self.device.type == "cuda":
            self.data = apply_gpu_settings(cfg, self.data)
        else:
            keep_freed_memory()
        self.folder = WorkFolder(cfg.work_dir)
        self.folder.inputs, self.first_files = files_named(cfg), describe_files(cfg.to_dict())
        self._to_resume: tuple[Path, Checkpoint] | None = None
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
        self.compile_cfg = cfg.pop("compile", None)  # mmengine would compile the optimizer step too
        arguments |= {"default_scope": SCOPE, "experiment_name": f"{name}-{number}" if number else name, "cfg": cfg}
        try:
            super().__init__(copy.deepcopy(cfg.model), cfg.work_dir, **arguments)
        except BaseException:
            self.close()
            raise
        self.console.setLevel(self._console_level)
        if any(isinstance(hook, EMAHook) for hook in self.hooks):  # two averages would be scored and saved as a mix
            self.hooks[:] = [hook for hook in self.hooks if not isinstance(hook, FusedEMAHook)]
            self.logger.info("EMAHook averages the weights, in place of FusedEMAHook.")

    def close(self) -> None:
        """Close the run's log files. Windows can neither move nor delete them until then."""
        if hasattr(self, "visualizer"):
            self.visualizer.close()
        for handler in list(self.logger.handlers) if hasattr(self, "logger") else ():
            if isinstance(handler, logging.FileHandler):
                self.logger.removeHandler(handler)
                handler.close()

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
        for handler in logger.handlers:
            if isinstance(handler, logging.FileHandler) and handler.stream:  # the locale may lack the script of a name
                handler.stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        return logger

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        try:
            super()._log_env(env_cfg)
        except Exception as error:  # mmengine looks for a compiler, which fails on Windows without Visual C++
            self.logger.info(f"The environment could not be described: {error}\nConfig:\n{self.cfg.pretty_text}")

    def build_visualizer(self, visualizer: Any = None) -> Any:
        with blame("visualizer"):
            built = super().build_visualizer(visualizer)
            built.add_scalars({})  # backends import their libraries on first use
        return built

    def build_model(self, model: Any) -> HierMatch:
        facts = {"hierarchy": self.data.hierarchy, "image_shape": self.data.train.images.shape}
        built = MODELS.build(model, default_args=facts)
        for key in ("activation_checkpointing", "efficient_conv_bn_eval"):
            names, modules = self.cfg.get(key) or (), dict(built.named_modules())
            for name in {names} - modules.keys() if isinstance(names, str) else set(names) - modules.keys():
                raise HierMatchError(f"{key}: the model has no part '{name}'. {did_you_mean(name, modules)}")
        amp = wants_amp(self.cfg, self.device.type)
        built.classifier.amp_in_training = amp and not (self.device.type == "cpu" and strides_over_one_pixel(built))
        if self.compile_cfg:
            options = self.compile_cfg if isinstance(self.compile_cfg, dict) else {}
            if cause := cannot_compile(self.device, options):
                self.logger.warning(f"The network runs uncompiled, because torch.compile does not work here: {cause}.")
            else:
                built.classifier.compile(**options)
        return built

    @lend_find_loader()
    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: HierMatch) -> torch.nn.Module:
        if not self.distributed:  # mmengine would choose the device itself
            return revert_sync_batchnorm(model.to(self.device))
        if self.cfg.get("find_unused_parameters") is None and list(model.algorithm.parameters()):
            self.cfg.find_unused_parameters = True  # an algorithm may not use its own at every step
        if self.device.type == "cuda":
            return super().wrap_model(model_wrapper_cfg, model)
        require(not self.cfg.get("sync_bn"), "sync_bn needs GPUs: PyTorch has no SyncBatchNorm for the CPU.")
        require(model_wrapper_cfg is None, "model_wrapper_cfg needs GPUs.")
        unused = bool(self.cfg.get("find_unused_parameters"))
        return MMDistributedDataParallel(model, device_ids=None, broadcast_buffers=False, find_unused_parameters=unused)

    def build_dataloader(self, dataloader: dict[str, Any], seed: int | None = None, **_: Any) -> BatchLoader:
        dataloader = copy.deepcopy(dict(dataloader))
        part = dataloader.pop("part")
        sampler: dict[str, Any]
        if part == "train":
            if not self.module.algorithm.unlabelled_views:
                dataloader["sampler"] = {**(dataloader.get("sampler") or {}), "unlabelled_ratio": 0}
            sampler = {"type": "HierarchicalSampler", "batch_size": self.batch_size, "seed": self.cfg.randomness.seed}
        else:
            sampler = {"type": "EvalSampler", "batch_size": LoaderSettings(**dataloader).per_process(get_world_size())}
        return BatchLoader(getattr(self.data, part), LoaderSettings(**dataloader), sampler, self.device.type == "cuda")

    def build_optim_wrapper(self, optim_wrapper: Any) -> OptimWrapper:
        with blame("optim_wrapper"), lend_find_loader(), self.file_log_only():  # it logs a line per parameter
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
            {"by_epoch": False, **part} for part in (scheduler if isinstance(scheduler, list | tuple) else [scheduler])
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
        distributed.on_main(lambda: claim_folder(self))
        try:
            with DefaultScope.overwrite_default_scope(SCOPE), ExitStack() as self.while_training:
                self._to_resume = None if self._has_loaded else find_checkpoint(self)
                self.module.prepare(self.data.train.labels)
                return super().train()
        finally:
            self.folder.unlock()

    def load_or_resume(self) -> None:
        """`resume` is True or a checkpoint's path. `load_from` only gives a fresh run its weights."""
        if self._to_resume:
            self._resume = True  # hooks read this, to tell resuming from loading
            restore(self, *self._to_resume)
        elif not self._has_loaded:
            loaded = self.load_checkpoint(self.cfg.load_from) if self.cfg.get("load_from") else None
            if isinstance(self.optim_wrapper, OptimWrapper):  # which only training builds
                start_afresh(self, loaded)
            else:
                require(loaded or not self.cfg.get("resume"), "To score a checkpoint, name it in load_from.")
        self._has_loaded, self._to_resume = True, None

    def resume(self, filename: str | Path, **_: Any) -> None:
        """Make the next `train` continue from this checkpoint."""
        self.cfg.resume, self._has_loaded = str(filename), False

    def load_checkpoint(self, filename: str | Path, **_: Any) -> Checkpoint:
        """Load the classifier's evaluated weights, and nothing else of that run."""
        checkpoint = distributed.on_main(lambda: read_checkpoint(Path(filename)))
        require_same_hierarchy(checkpoint["meta"], self.data.hierarchy, filename)
        self._resume = False
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(self.module.classifier, checkpoint["state_dict"], filename, prefix="classifier.")
        take_statistics(self, checkpoint)
        self._has_loaded = True
        return checkpoint

    def save_checkpoint(self, out_dir: str | Path, filename: str, **kwargs: Any) -> None:
        raise HierMatchError("Checkpoints are written by SafeCheckpointHook. mmengine's CheckpointHook cannot be used.")

    def quieten(self) -> None:
        """From now on, only warnings reach the console."""
        self._console_level = max(logging.WARNING, self._console_level)
        self.console.setLevel(self._console_level)

    @contextmanager
    def file_log_only(self) -> Iterator[None]:
        self.console.setLevel(max(logging.WARNING, self._console_level))
        try:
            yield
        finally:
            self.console.setLevel(self._console_level)
