"""Starts fine-tuning from the head that the frozen recipe would fit."""

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from torch import Tensor

from hiermatch_mm.encoders.embedder import Embedder
from hiermatch_mm.encoders.encoder import TrainedEncoder
from hiermatch_mm.engine import distributed
from hiermatch_mm.errors import require
from hiermatch_mm.estimators.head import HeadFitter, HeadSettings
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.models import MarginalHead
from hiermatch_mm.models.heads.centred import LENGTH, CentredHead
from hiermatch_mm.registry import HOOKS


@HOOKS.register_module()
class FrozenStartHook(Hook):
    """Before the first step, fits the head on the pretrained backbone's features of up to `max_images` images.

    A random head's first gradients would spoil those features. The most deeply labelled images are taken first.
    """

    priority = "VERY_HIGH"  # before any average of the weights begins

    def __init__(self, max_images: int = 20_000) -> None:
        require(max_images > 0, "FrozenStartHook needs max_images above 0.")
        self.max_images = max_images

    def before_train(self, runner: Runner) -> None:
        classifier = runner.module.classifier
        head = classifier.head
        require(
            isinstance(head, CentredHead) and isinstance(head.head, MarginalHead),
            "FrozenStartHook needs a MarginalHead in a CentredHead. Or set default_hooks.frozen_start=None.",
        )
        if runner.iter == 0 and not runner.cfg.get("load_from") and classifier.pretrained_parameters():
            centre, weight, bias = distributed.on_main(lambda: self._fit(runner))
            head.centre.copy_(centre)
            head.head.classifier.load_state_dict({"weight": weight.T / LENGTH, "bias": bias})

    @torch.no_grad()
    def _fit(self, runner: Runner) -> tuple[Tensor, Tensor, Tensor]:
        train = runner.data.train
        rows = np.random.default_rng(runner.seed).permutation(len(train))
        train = train.take(np.sort(rows[np.argsort(-train.labels.depths[rows], kind="stable")][: self.max_images]))
        embedder = Embedder([TrainedEncoder(runner.module.eval())], runner.device)
        examples = Examples(embedder.embed(train.pictures()), train.labels, train.provenance)
        # A CentredHead has no axes of its own.
        fitted = HeadFitter(embedder.views, settings=HeadSettings(components=None), seed=runner.seed).fit(examples)[0]
        runner.module.train()
        return fitted.projection.centre, fitted.weight, fitted.bias
