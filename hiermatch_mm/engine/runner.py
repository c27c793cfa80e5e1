"""mmengine's Runner, for datasets with a hierarchy and checkpoints of plain data."""

import copy
import logging
import secrets
from contextlib import ExitStack, nullcontext
from itertools import count
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import get_world_size, master_only
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmengine.registry import DefaultScope

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.artifacts.checkpoint import Checkpoint, load_weights, read_checkpoint
from hiermatch_mm.artifacts.inputs import files_named
from hiermatch_mm.artifacts.resume_rule import describe_files, require_same_hierarchy
from hiermatch_mm.artifacts.work_folder import WorkFolder
from hiermatch_mm.datasets import Source, Splits
from hiermatch_mm.datasets.loader import BatchLoader, LoaderSettings
from hiermatch_mm.datasets.loading import load_data
from hiermatch_mm.engine import distributed
from hiermatch_mm.engine.base import BaseRunner
from hiermatch_mm.engine.compat import as_first_local_rank, lend_find_loader
from hiermatch_mm.engine.device import set_up_model, sync_batch_norm, training_device
from hiermatch_mm.engine.gpu import apply_gpu_settings
from hiermatch_mm.engine.hooks.choice import choose_hooks, work_folder
from hiermatch_mm.engine.metric import HierarchicalAccuracy
from hiermatch_mm.engine.schedule import build_optimization, counts_epochs, loop_settings
from hiermatch_mm.engine.start import claim_folder, find_checkpoint
from hiermatch_mm.engine.state import capture, restore, start_afresh, take_statistics
from hiermatch_mm.errors import blame, require
from hiermatch_mm.registry import RUNNERS, SCOPE
from hiermatch_mm.structures import Hierarchy

_PASSED_ON = (
    *("optim_wrapper", "param_scheduler", "data_preprocessor", "load_from", "resume", "launcher", "env_cfg"),
    *("log_level", "visualizer", "randomness"),
)
_AVERAGED = r".*(loss|time|grad_norm|pass_rate).*"
_runners = count()


@RUNNERS.register_module()
class HierMatchRunner(BaseRunner):
    """Loads the dataset first, so that the model is built for its hierarchy."""

    _has_loaded: bool

    def __init__(self, cfg: Config, data: Splits | Source | None = None) -> None:
        """`data` takes the place of the config's `dataset`, and as `Splits` of its `split` too."""
        cfg = copy.deepcopy(cfg)
        distributed.start(cfg)
        self.device = training_device(cfg.get("device"))
        if cfg.setdefault("randomness", {}) is None or cfg.randomness.get("seed") is None:
            cfg.randomness = {**(cfg.randomness or {}), "seed": distributed.on_main(lambda: secrets.randbits(31))}
        require(0 <= cfg.randomness.seed < 2**32, f"randomness.seed must be from 0 to 2^32, not {cfg.randomness.seed}.")
        self.folder = work_folder(cfg, cfg.work_dir)
        resume = cfg.get("resume")
        resumed = (
            WorkFolder(Path(resume).parent).split if isinstance(resume, str) else self.folder.split if resume else None
        )
        self.data, self.label_split = (data, None) if isinstance(data, Splits) else load_data(cfg, data, resumed)
        require(self.data.train.labels.counts[0], "No training image has a label. Only the frozen recipe does without.")
        if self.device.type == "cuda":
            self.data = apply_gpu_settings(cfg, self.data)
        self.folder.inputs, self.first_files = files_named(cfg), describe_files(cfg.to_dict())
        self._to_resume: tuple[Path, Checkpoint] | None = None
        self.accumulation = cfg.optim_wrapper.get("accumulative_counts", 1)
        require(self.accumulation > 0, "optim_wrapper.accumulative_counts must be at least 1.")

        arguments = _arguments(cfg, self.data)
        # mmengine keeps loggers by name for good, and its own names only change once a second.
        name, number = cfg.get("experiment_name") or Path(cfg.filename or "run").stem, next(_runners)
        self.compile_cfg = cfg.pop("compile", None)  # mmengine would compile the optimizer step too
        arguments |= {"default_scope": SCOPE, "experiment_name": f"{name}-{number}" if number else name, "cfg": cfg}
        facts: dict[str, Any] = {"hierarchy": self.data.hierarchy, "image_shape": self.data.train.images.shape}
        facts |= {"whole_tree": self.data.whole_tree, "keep_ratio": self.data.train.keep_ratio}
        try:
            super().__init__(cfg.to_dict()["model"] | facts, cfg.work_dir, **arguments)
            with blame("visualizer"):
                self.visualizer.add_scalars({})  # backends import their libraries on first use
        except BaseException:
            self.close()
            raise
        self.console.setLevel(self._console_level)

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

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        """Give the log a folder of its own, even if another start had one in the same second."""
        super().setup_env(env_cfg)
        names = (f"{self.timestamp}_{number}" if number > 1 else self.timestamp for number in count(1))
        self._timestamp = distributed.on_main(
            lambda: next(name for name in names if not (self.folder.path / name).exists())
        )

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        with as_first_local_rank() if self.device.type == "cpu" else nullcontext():
            return super().build_logger(*args, **kwargs)

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        """Send the pages of environment and config to the log file only."""
        self.console = self.logger.handlers[0]
        self._console_level = self.console.level
        self.console.setLevel(max(logging.WARNING, self._console_level))
        for handler in self.logger.handlers:
            if isinstance(handler, logging.FileHandler) and handler.stream:  # the locale may lack the script of a name
                handler.stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            super()._log_env(env_cfg)
        except Exception as error:  # mmengine looks for a compiler, which fails on Windows without Visual C++
            self.logger.info(f"The environment could not be described: {error}\nConfig:\n{self.cfg.pretty_text}")

    @lend_find_loader()
    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: HierMatch) -> torch.nn.Module:
        if cause := set_up_model(model, self.cfg, self.device, self.compile_cfg):
            self.logger.warning(f"The network runs uncompiled, because torch.compile does not work here: {cause}.")
        if not self.distributed:  # mmengine would choose the device itself
            return revert_sync_batchnorm(model.to(self.device))
        if self.cfg.get("find_unused_parameters") is None and list(model.algorithm.parameters()):
            self.cfg.find_unused_parameters = True  # an algorithm may not use its own at every step
        if self.device.type == "cuda":
            with sync_batch_norm(model, self.cfg):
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

    def dump_config(self) -> None:
        """Do nothing: `train` saves the config, once it knows that the folder holds no other run."""

    def train(self) -> torch.nn.Module:
        distributed.on_main(lambda: claim_folder(self))
        try:
            with DefaultScope.overwrite_default_scope(SCOPE), ExitStack() as self.while_training:
                self.module.prepare(self.data.train.labels)
                build_optimization(self)
                self._to_resume = None if self._has_loaded else find_checkpoint(self)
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
        require_same_hierarchy(Hierarchy.from_dict(checkpoint["meta"]["hierarchy"]), self.data.hierarchy, filename)
        self._resume = False
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        load_weights(self.module.classifier, checkpoint["state_dict"], filename, prefix="classifier.")
        take_statistics(self, checkpoint)
        self._has_loaded = True
        for metric in self.test_evaluator.metrics if self.test_loop is not None else ():
            if isinstance(metric, HierarchicalAccuracy):  # a finished model is scored as `predict` decodes it
                metric.top_down = checkpoint["meta"].get("top_down", False)
        return checkpoint

    @master_only
    def save_checkpoint(
        self, out_dir: str | Path, filename: str, *_: Any, save_optimizer: bool = True, **__: Any
    ) -> None:
        """For a hook of your own: write the run as it is after the last step that it took, whole and as plain data."""
        self.folder.save(capture(self, self.train_loop.steps_taken, save_optimizer), Path(out_dir, filename))


def _arguments(cfg: Config, data: Splits) -> dict[str, Any]:
    """Translate a config into the arguments of mmengine's Runner."""
    arguments = copy.deepcopy({key: cfg[key] for key in _PASSED_ON if cfg.get(key) is not None})
    arguments["optim_wrapper"].setdefault("constructor", "GroupedOptimWrapperConstructor")
    arguments["default_hooks"], arguments["custom_hooks"] = choose_hooks(cfg)
    interval = (arguments["default_hooks"]["logger"] or {}).get("interval", 100)
    log = {"by_epoch": counts_epochs(cfg.train_cfg), "window_size": interval, "mean_pattern": _AVERAGED}
    arguments["log_processor"] = log | dict(cfg.get("log_processor") or {})
    for part in ("train", "val", "test"):
        loop, loader, metrics = (cfg.get(f"{part}_{name}") for name in ("cfg", "dataloader", "evaluator"))
        if part == "train" or (getattr(data, part) and None not in (loop, loader, metrics)):
            arguments[f"{part}_cfg"] = loop_settings(f"{part}_cfg", loop)
            arguments[f"{part}_dataloader"] = {**loader, "part": part}
            if metrics is not None:
                arguments[f"{part}_evaluator"] = {"type": "BatchEvaluator", "metrics": copy.deepcopy(metrics)}
    return arguments
