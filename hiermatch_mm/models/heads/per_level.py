"""The plain multi-task head."""

from torch import Tensor, nn

from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import Hierarchy


@MODELS.register_module()
class PerLevelHead(nn.Module):
    """One linear classifier per level, each reading and training all features."""

    def __init__(self, in_features: int, hierarchy: Hierarchy) -> None:
        super().__init__()
        self.classifiers = nn.ModuleList(nn.Linear(in_features, classes) for classes in hierarchy.sizes)

    def forward(self, features: Tensor) -> list[Tensor]:
        return [classifier(features).log_softmax(dim=1) for classifier in self.classifiers]
