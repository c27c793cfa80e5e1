"""Registered parts that only tests use: a toy dataset, and hooks that watch or break a run."""

import itertools
import json
import mmap
import os
import signal
from pathlib import Path

import numpy as np
import torch
from mmengine.dist import all_reduce, get_rank
from mmengine.hooks import Hook

from hiermatch_mm.algorithms import Algorithm, FixMatch, FlexMatch, MeanTeacher, SelfTraining, SimMatch, Supervised
from hiermatch_mm.datasets import ArrayImages, ImageSet, Source, Splits
from hiermatch_mm.models import ConvNet
from hiermatch_mm.registry import DATASETS, HOOKS, MODELS
from hiermatch_mm.structures import Hierarchy, LabelTable


def tree(*branches):
    """A full tree: tree(2, 3) has two top classes with three children each."""
    paths = itertools.product(*map(range, branches))
    named = [["c" + "".join(f"{step:02}" for step in path[: end + 1]) for end in range(len(path))] for path in paths]
    return Hierarchy.from_paths([f"level{level}" for level in range(len(branches))], named)


@DATASETS.register_module()
class Blobs(Source):
    """Noisy 8 x 8 images, with one colour per class."""

    def __init__(self, branches=(2, 3), per_class=20, test_per_class=5, scramble=(), noise=25):
        self.hierarchy, self.scramble, self.noise = tree(*branches), list(scramble), noise
        self.sizes = (per_class, test_per_class)

    def load(self):
        rng = np.random.default_rng(0)
        classes = self.hierarchy.sizes[-1]
        colours = np.array(list(itertools.product((40, 128, 215), repeat=3)))[rng.permutation(27)]
        parts = []
        for size in self.sizes:
            labels = np.repeat(np.arange(classes), size)
            images = colours[labels % 27][:, :, None, None] + rng.normal(0, self.noise, (len(labels), 3, 8, 8))
            if not parts:
                labels[self.scramble] = (labels[self.scramble] + 1 + np.arange(len(self.scramble)) % 5) % classes
            images = ArrayImages(images.clip(0, 255).astype(np.uint8))
            parts.append(ImageSet(images, LabelTable.from_finest(self.hierarchy, labels)))
        return Splits(train=parts[0], test=parts[1])


@MODELS.register_module()
class DropoutNet(torch.nn.Sequential):
    """Draws from torch's global generator."""

    def __init__(self):
        super().__init__(ConvNet((8, 24)), torch.nn.Dropout(0.2))


@MODELS.register_module()
class FrozenNormNet(ConvNet):
    def train(self, mode=True):
        return super().train(False)


@MODELS.register_module()
class DriftingFixMatch(FixMatch):
    """Has running state that changes its losses."""

    def __init__(self, hierarchy):
        super().__init__(hierarchy)
        self.register_buffer("drift", torch.tensor(0.2))

    def forward(self, network, batch):
        self.threshold = float(self.drift)
        terms = super().forward(network, batch)
        rate = terms["pass_rate"].mean()
        all_reduce(rate, "mean")
        self.drift += 0.05 * rate
        return terms


@MODELS.register_module()
class AllStateful(Algorithm):
    """Adds up several algorithms' losses, so that one run tries the state of each."""

    unlabelled_views, teacher_decay = ("weak", "strong"), 0.9

    def __init__(self, hierarchy, num_features):
        super().__init__(hierarchy)
        self.parts = torch.nn.ModuleList(
            [
                FlexMatch(hierarchy, 0.3),
                MeanTeacher(hierarchy),
                SimMatch(hierarchy, num_features),
                SelfTraining(hierarchy, 0.5),
            ]
        )

    def forward(self, network, batch):
        terms = [part(network, batch) for part in self.parts]
        return {"loss": sum(value for some in terms for name, value in some.items() if "loss" in name) / 3}


@HOOKS.register_module()
class Fault(Hook):
    """Does something to one rank just before a step, or in the validation after it."""

    def __init__(self, step, action, rank=0, during="train"):
        self.step, self.action, self.rank, self.during = step, action, rank, during

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if self.during == "train" and runner.iter + 1 == self.step:
            self.act(runner)

    def before_val_iter(self, runner, batch_idx, data_batch=None):
        if self.during == "val" and runner.iter == self.step and batch_idx == 0:
            self.act(runner)

    def act(self, runner):
        head = runner.module.classifier.head
        if runner.rank != self.rank:
            return
        if self.action == "crash":
            raise RuntimeError("the machine went away")
        if self.action == "nan_weight":
            next(head.classifiers[0].parameters()).data.fill_(float("nan"))
        elif self.action == "nan_gradient":
            next(head.parameters()).register_hook(lambda gradient: gradient * float("nan"))
        elif self.action in ("disk_full", "die_in_write"):
            import resource  # which Windows lacks

            # The kernel refuses a write past this size, or kills the writer.
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN if self.action == "disk_full" else signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        else:
            os.kill(os.getpid(), getattr(signal, self.action))


@HOOKS.register_module()
class Record(Hook):
    """Writes what each rank saw at each step to `record_<rank>.json` in the work folder."""

    def __init__(self, every=1):
        self.every, self.steps = every, []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter % self.every == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1]) if self.every > 1 else 0
            self.steps.append(
                {
                    "indices": data_batch.plan.indices.tolist(),
                    "seed": data_batch.plan.seed,
                    "progress": data_batch.plan.progress,
                    "lr": runner.optim_wrapper.param_groups[0]["lr"],
                    "megabytes": pages * mmap.PAGESIZE / 1e6,
                    "state": [buffer.tolist() for buffer in runner.module.algorithm.buffers()],
                    "teacher": runner.module.teacher and [part.tolist() for part in runner.module.teacher.parameters()],
                }
            )

    def after_train(self, runner):
        (runner.folder.path / f"record_{runner.rank}.json").write_text(json.dumps(self.steps))


@MODELS.register_module()
class LateTerm(Supervised):
    """From halfway through a run, and on one rank, a term pulls a parameter of its own towards 1."""

    def __init__(self, hierarchy, name="loss_late", rank=0):
        super().__init__(hierarchy)
        self.name, self.rank, self.own = name, rank, torch.nn.Parameter(torch.zeros(hierarchy.depth))

    def forward(self, network, batch):
        terms = super().forward(network, batch)
        if batch.progress >= 0.5 and get_rank() == self.rank:
            terms[self.name] = (self.own - 1).square()
        return terms
