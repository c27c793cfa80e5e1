"""The model that a config names: a classifier, trained by one algorithm at every level."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor

from hiermatch_mm.algorithms.base import Terms
from hiermatch_mm.models import Classifier
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, LabelTable, ViewBatch


@MODELS.register_module()
class HierMatch(BaseModel):
    """Adds up the algorithm's losses over the levels, with equal weight (Algorithm 1).

    `hierarchy` and `image_shape` come from the dataset, not from the config. `Classifier`
    describes `backbone`, `neck`, `head`, `amp`, `frozen` and `lift_rare`.
    """

    def __init__(
        self,
        backbone: dict[str, Any],
        head: dict[str, Any],
        algorithm: dict[str, Any],
        hierarchy: Hierarchy,
        image_shape: Sequence[int],
        neck: dict[str, Any] | None = None,
        amp: bool = False,
        frozen: bool = False,
        lift_rare: float = 0.0,
        data_preprocessor: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | list[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(MODELS.build({"type": "ViewPreprocessor", **(data_preprocessor or {})}), init_cfg)
        self.hierarchy = hierarchy
        self.image_shape = tuple(image_shape)
        example = self.data_preprocessor.for_test(torch.zeros(1, *image_shape, dtype=torch.uint8))
        self.classifier = Classifier(backbone, head, hierarchy, example.shape[1:], neck, amp, frozen, lift_rare)
        if statistics := getattr(self.classifier.backbone, "normalisation", None):
            self.data_preprocessor.set_default_statistics(*statistics)
        self.algorithm = MODELS.build(algorithm, default_args={"hierarchy": hierarchy})
        self.data_preprocessor.labelled_views = self.algorithm.labelled_views
        self.data_preprocessor.unlabelled_views = self.algorithm.unlabelled_views

    def prepare(self, labels: LabelTable) -> None:
        """Show the training labels to every part that has a `prepare` method."""
        for part in (self.classifier, *self.algorithm.modules()):
            if hasattr(part, "prepare"):
                part.prepare(labels)

    def init_weights(self) -> None:
        if not self.is_init:
            super().init_weights()

    def forward(self, inputs: ViewBatch | Tensor, data_samples: None = None, mode: str = "tensor") -> Any:
        """Return `Terms` in "loss" mode, and otherwise log-probabilities per level."""
        if mode == "loss":
            return self.algorithm(self.classifier, inputs)
        return self.classifier(inputs)

    def parse_losses(self, losses: Terms) -> tuple[Tensor, Terms]:
        """Return the objective, and the terms to log. They stay on the device until they are logged."""
        objective = torch.stack([value for name, value in losses.items() if name.startswith("loss")]).sum()
        return objective, {name: value.detach() for name, value in losses.items()}
