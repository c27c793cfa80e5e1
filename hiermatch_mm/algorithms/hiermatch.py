"""The model that a config names: a classifier, trained by one algorithm at every level."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor

from hiermatch_mm.algorithms.base import Terms, is_loss
from hiermatch_mm.errors import require
from hiermatch_mm.models import Classifier
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy, LabelTable, ViewBatch


@MODELS.register_module()
class HierMatch(BaseModel):
    """Adds up the algorithm's losses over the levels, with equal weight (Algorithm 1).

    `hierarchy` and `image_shape` come from the dataset, not from the config. `Classifier`
    describes `backbone`, `neck`, `head`, `amp` and `lift_rare`.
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
        lift_rare: float = 0.0,
        data_preprocessor: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | list[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(MODELS.build({"type": "ViewPreprocessor", **(data_preprocessor or {})}), init_cfg)
        self.hierarchy = hierarchy
        self.image_shape = tuple(image_shape)
        example = self.data_preprocessor.for_test(torch.zeros(1, *image_shape, dtype=torch.uint8))
        self.classifier = Classifier(backbone, head, hierarchy, example.shape[1:], neck, amp, lift_rare)
        statistics = getattr(self.classifier.backbone, "normalisation", None)
        # Random weights have no statistics of their own, and take the dataset's if the config states them.
        is_random = not getattr(self.classifier.backbone, "pretrained", True)
        if statistics and not (is_random and self.data_preprocessor.knows_dataset):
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
        if mode != "loss":
            return self.classifier(inputs)
        # Under an AmpOptimWrapper only the network keeps autocast: float16 rounds small probabilities to 0.
        device = self.data_preprocessor.device.type
        if not torch.is_autocast_enabled(device):
            return self.algorithm(self.classifier, inputs)
        network = torch.autocast(device, torch.get_autocast_dtype(device))(self.classifier)
        with torch.autocast(device, enabled=False):
            return self.algorithm(network, inputs)

    def parse_losses(self, losses: Terms) -> tuple[Tensor, Terms]:
        """Return the objective, and the terms to log. They stay on the device until they are logged."""
        for name, value in losses.items():
            is_term = isinstance(value, Tensor) and value.shape == (self.hierarchy.depth,)
            require(is_term, f"The algorithm's term '{name}' must be a tensor with one value for each level.")
        trained = [value for name, value in losses.items() if is_loss(name)]
        require(trained, f"None of the algorithm's terms has 'loss' in its name: {', '.join(losses)}.")
        return torch.stack(trained).sum(), {name: value.detach() for name, value in losses.items()}
