"""From a config to the data that its run may see."""

from mmengine.config import Config

from hiermatch_mm.datasets import LabelSplit, Splits, SplitSettings
from hiermatch_mm.registry import DATASETS


def load_data(cfg: Config) -> tuple[Splits, LabelSplit]:
    """Read `cfg.dataset`, and apply `cfg.split` to it."""
    settings = SplitSettings(**(cfg.get("split") or {}))
    data = DATASETS.build(cfg.dataset).load()
    split = LabelSplit.choose(data, settings, cfg.get("randomness", {}).get("seed") or 0)
    return split.apply(data), split
