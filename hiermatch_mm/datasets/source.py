"""What every dataset reader provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from hiermatch_mm.datasets.image_set import ImageSet
from hiermatch_mm.structures import Description, Hierarchy, LabelTable


@dataclass(frozen=True)
class Splits:
    """A dataset's parts, all on one hierarchy, and anything about them that a user should hear.

    `hidden_labels` are the training images' labels before a budget was applied. They are kept
    apart from `train`, so that no batch or loss can reach them. `descriptions` are by finest class. `whole_tree`
    is the dataset's, if a budget has cut the top levels off `hierarchy`.
    """

    train: ImageSet
    val: ImageSet | None = None
    test: ImageSet | None = None
    notices: tuple[str, ...] = ()
    hidden_labels: LabelTable | None = None
    descriptions: Mapping[int, Description] = field(default_factory=dict)
    whole_tree: Hierarchy | None = None

    @property
    def hierarchy(self) -> Hierarchy:
        return self.train.hierarchy


class Source(ABC):
    """The base of everything that a config's `dataset` can name."""

    native_size = 224
    """The image size that a config for this dataset suits, unless it sets `image_size`."""

    @abstractmethod
    def load(self) -> Splits:
        """Return the dataset with every label that it has, at every level."""
