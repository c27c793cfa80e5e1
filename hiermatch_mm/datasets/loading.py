"""From a config to the data that its run may see."""

from pathlib import Path
from typing import Any, Literal

from mmengine.config import Config

from hiermatch_mm.datasets.image_set import ImageSet
from hiermatch_mm.datasets.source import Source, Splits
from hiermatch_mm.datasets.split import LabelSplit, SplitSettings
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.registry import DATASETS, FUNCTIONS
from hiermatch_mm.structures import Batch


def load_data(cfg: Config, source: Source | None = None, resumed: Path | None = None) -> tuple[Splits, LabelSplit]:
    """Read `cfg.dataset`, or the source that takes its place, and apply `cfg.split` to it.

    `resumed` is the split file of a run that goes on.
    """
    settings = SplitSettings(**(cfg.get("split") or {}))
    data = (source or DATASETS.build(cfg.dataset)).load()
    split = LabelSplit.choose(data, settings, cfg.get("randomness", {}).get("seed") or 0, resumed)
    return split.apply(data), split


@DATASETS.register_module()
class DatasetPart(ImageSet):
    """One part of a `dataset` under a `split`, for a dataloader that mmengine's own Runner builds."""

    def __init__(
        self, dataset: dict[str, Any], part: Literal["train", "val", "test"], split: dict[str, Any] | None = None
    ) -> None:
        data = load_data(Config({"dataset": dataset, "split": split}))[0]
        self.whole_tree = data.whole_tree
        if (images := getattr(data, part)) is None:
            raise HierMatchError(f"{dataset['type']} has no {part} images.")
        super().__init__(images.images, images.labels, images.indices, images.provenance, images.whole_labels)


@FUNCTIONS.register_module()
def whole_batch(batch: Batch) -> Batch:
    """The `collate_fn` for such a dataloader: our samplers plan batches, and our datasets load them whole."""
    return batch
