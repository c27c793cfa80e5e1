"""The model that a config names: a classifier, trained by one algorithm at every level."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseModel
from torch import Tensor

from hiermatch_mm.algorithms.base import Algorithm, PseudoLabels, Terms, is_loss
from hiermatch_mm.algorithms.network import Network, Teacher
from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.models import Classifier, Loss
from hiermatch_mm.registry import DATASETS, MODELS
from hiermatch_mm.structures import Hierarchy, LabelTable, ViewBatch


@MODELS.register_module()
class HierMatch(BaseModel):
    """Adds up the algorithm's losses over the levels (Algorithm 1).

    `HierMatchRunner` supplies `hierarchy`, `whole_tree`, `image_shape` and `keep_ratio` from the dataset. mmengine's
    own Runner builds the model first, so there `dataset` repeats the training dataset's config. `Classifier` describes
    `backbone`, `neck`, `head`, `peft`, `amp`, `lift_rare` and `average_mirror`.

    Args:
        coarse_weight: Of the losses at every level but the finest. The paper's is 1.

    Attributes:
        pseudo_labels: What the algorithm returned for the last batch, if it returns any.
    """

    level_weights: Tensor

    def __init__(
        self,
        backbone: dict[str, Any],
        head: dict[str, Any],
        algorithm: dict[str, Any],
        hierarchy: Hierarchy | None = None,
        image_shape: Sequence[int] = (),
        neck: dict[str, Any] | None = None,
        amp: bool = False,
        lift_rare: float = 0.0,
        data_preprocessor: dict[str, Any] | None = None,
        init_cfg: dict[str, Any] | list[dict[str, Any]] | None = None,
        dataset: dict[str, Any] | None = None,
        coarse_weight: float = 1.0,
        average_mirror: bool = False,
        peft: dict[str, Any] | None = None,
        whole_tree: Hierarchy | None = None,
        keep_ratio: bool = False,
    ) -> None:
        super().__init__(MODELS.build({"type": "ViewPreprocessor", **(data_preprocessor or {})}), init_cfg)
        images = DATASETS.build(dataset) if dataset and hierarchy is None else None
        if images is not None:
            hierarchy, image_shape = images.hierarchy, images.images.shape
            whole_tree, keep_ratio = images.whole_tree, images.keep_ratio
        if hierarchy is None:
            raise HierMatchError(
                "Under mmengine's own Runner, set model.dataset as configs/examples/stock_runner.py does."
            )
        require(coarse_weight >= 0, f"model.coarse_weight cannot be negative, got {coarse_weight}.")
        self.hierarchy = hierarchy
        self.register_buffer(
            "level_weights", torch.tensor([coarse_weight] * (hierarchy.depth - 1) + [1.0]), persistent=False
        )
        self.image_shape, self.keep_ratio = tuple(image_shape), keep_ratio
        example = self.data_preprocessor.for_test(torch.zeros(1, *image_shape, dtype=torch.uint8))
        self.classifier = Classifier(
            backbone, head, hierarchy, example.shape[1:], neck, amp, lift_rare, average_mirror, peft
        )
        statistics = getattr(self.classifier.backbone, "normalisation", None)
        # Random weights have no statistics of their own, and take the dataset's if the config states them.
        is_random = not getattr(self.classifier.backbone, "pretrained", True)
        if statistics and not (is_random and self.data_preprocessor.knows_dataset):
            self.data_preprocessor.set_default_statistics(*statistics)
        self.algorithm = build_algorithm(algorithm, hierarchy, self.classifier.num_features, whole_tree)
        self._has_own_loss = algorithm.get("loss") is not None and not _takes(algorithm, "loss")
        decay = self.algorithm.teacher_decay
        require(decay is None or 0 <= decay < 1, f"The teacher's decay must be from 0 to below 1, not {decay}.")
        self.teacher = None if decay is None else Teacher(self.classifier, decay)
        self.pseudo_labels: PseudoLabels | None = None
        self.data_preprocessor.labelled_views = self.algorithm.labelled_views
        self.data_preprocessor.unlabelled_views = self.algorithm.unlabelled_views
        self.data_preprocessor.try_views(image_shape)
        if images is not None:
            self.prepare(images.labels)

    def prepare(self, labels: LabelTable) -> None:
        """Show the training labels to every part that has a `prepare` method."""
        for part in (self.classifier, *self.algorithm.modules()):
            if hasattr(part, "prepare"):
                part.prepare(labels)

    def get_layer_depth(self, name: str) -> tuple[int, int]:
        """Return a parameter's layer and the number of layers, for layer-wise rate decay. Heads are in the last."""
        depth_of, prefix = getattr(self.classifier.backbone, "get_layer_depth", None), "classifier.backbone."
        if depth_of is None:
            raise HierMatchError("Layer-wise rate decay needs a backbone with get_layer_depth, such as TimmBackbone.")
        layers = depth_of(next(self.classifier.backbone.named_parameters())[0])[1]
        return depth_of(name.removeprefix(prefix)) if name.startswith(prefix) else (layers - 1, layers)

    def init_weights(self) -> None:
        if not self.is_init:
            super().init_weights()

    def forward(self, inputs: ViewBatch | Tensor, data_samples: None = None, mode: str = "tensor") -> Any:
        """Return `Terms` for a training batch, and otherwise log-probabilities per level."""
        if not isinstance(inputs, ViewBatch):
            return self.classifier(inputs)
        parts: list[Any] = [self.classifier]
        if self.teacher is not None:
            self.teacher.follow(self.classifier, inputs.step)
            self.teacher.classifier.amp_in_training = self.classifier.amp_in_training
            parts.append(self.teacher.classifier)
        # Under an AmpOptimWrapper only the networks keep autocast: float16 rounds small probabilities to 0.
        device = self.data_preprocessor.device.type
        if torch.is_autocast_enabled(device):
            parts = [torch.autocast(device, torch.get_autocast_dtype(device))(part) for part in parts]
        with torch.autocast(device, enabled=False):
            terms = self.algorithm(Network(parts[0], *map(Network, parts[1:])), inputs)
        if self._has_own_loss and not self.algorithm.label_loss.was_used:
            name = type(self.algorithm).__name__
            raise HierMatchError(f"model.algorithm.loss would have no effect: {name} does not call self.label_loss.")
        return terms

    def parse_losses(self, losses: Terms) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the objective, and scalars to log: `loss`, each loss, and each term of a level as `level/term`.

        They stay on the device.
        """
        terms, depth = dict(losses), self.hierarchy.depth
        self.pseudo_labels = terms.pop("pseudo_labels", None)
        for name, value in terms.items():
            is_term = isinstance(value, Tensor) and value.shape in ((), (depth,))
            require(
                is_term, f"The algorithm's term '{name}' must be a scalar tensor, or have one value for each level."
            )
        trained = {
            name: (value * self.level_weights).sum() if value.ndim else value
            for name, value in terms.items()
            if is_loss(name)
        }
        require(trained, f"None of the algorithm's terms has 'loss' in its name: {', '.join(terms)}.")
        loss = torch.stack(list(trained.values())).sum()
        logged = {name: value for name, value in (terms | trained).items() if not value.ndim}
        for at, level in enumerate(self.hierarchy.levels):
            logged |= {f"{level}/{name}": value.detach()[at] for name, value in terms.items() if value.ndim}
        return loss, {name: value.detach() for name, value in ({"loss": loss} | logged | {"loss": loss}).items()}


def build_algorithm(
    settings: dict[str, Any], hierarchy: Hierarchy, num_features: int, whole_tree: Hierarchy | None = None
) -> Algorithm:
    """Any algorithm takes a `loss`, which replaces the `label_loss` of its parts, unless its constructor has one."""
    arguments = dict(settings)
    loss = None if _takes(settings, "loss") else arguments.pop("loss", None)
    width = {"num_features": num_features} if _takes(settings, "num_features") else {}
    algorithm = MODELS.build(arguments, default_args={"hierarchy": hierarchy, **width})
    if loss is not None:
        built = MODELS.build(loss, default_args={"hierarchy": whole_tree or hierarchy})
        require(
            isinstance(built, Loss), f"model.algorithm.loss must derive from our Loss, and {loss['type']} does not."
        )
        for part in [part for part in algorithm.modules() if hasattr(part, "label_loss")]:
            part.label_loss = built
    return algorithm


def _takes(settings: dict[str, Any], argument: str) -> bool:
    kind = settings["type"] if callable(settings["type"]) else MODELS.get(settings["type"])
    return kind is not None and argument in inspect.signature(kind).parameters
