"""The frozen recipe: from a dataset, through stored features and a head, to a scored model."""

import time
import warnings
from dataclasses import dataclass
from typing import Any

from mmengine.config import Config
from torch import Tensor

from hiermatch_mm import __version__
from hiermatch_mm.apis.assessing import examples_of, with_assessment
from hiermatch_mm.artifacts.checkpoint import FORMAT
from hiermatch_mm.artifacts.model_folder import Fitted
from hiermatch_mm.artifacts.resume_rule import describe_labels
from hiermatch_mm.datasets import ImageSet, Splits
from hiermatch_mm.engine.allocator import keep_freed_memory, return_large_blocks
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation.folds import in_batches
from hiermatch_mm.evaluation.scores import score_batches
from hiermatch_mm.features.assessment import Taught, assess, cross_validate
from hiermatch_mm.features.embedder import Embedder
from hiermatch_mm.features.head import RidgeHead, is_large
from hiermatch_mm.features.loaded import LoadedEncoders
from hiermatch_mm.features.model import FrozenModel

_NO_SIGN = (
    "The class names show no sign of working on these photos, so the predictions may be no better than chance. "
    "Add a common_name or description column to the taxonomy, or label the images that `hiermatch suggest` picks."
)


@dataclass
class Prepared:
    """A frozen config's model before its head is fitted, and the means to fit one."""

    model: FrozenModel
    embedder: Embedder
    head: RidgeHead

    @classmethod
    def load(cls, cfg: Config, data: Splits) -> "Prepared":
        """Load the encoders, and embed the class names. The text networks are then let go."""
        loaded = LoadedEncoders(cfg)
        head = loaded.head_for(data.hierarchy, data.descriptions)
        keep_freed_memory()
        return cls(FrozenModel(loaded.encoders, data.hierarchy, loaded.embedder.amp), loaded.embedder, head)

    def embed(self, images: ImageSet) -> Tensor:
        return self.embedder.embed(images.pictures())


def fit_frozen(cfg: Config, data: Splits, validate: bool = True) -> Fitted:
    """Fit on every training label. Score on the validation images, or else out of fold, and on the test images."""
    for notice in data.notices:
        warnings.warn(notice, Notice, stacklevel=1)
    start, labels, seed = time.monotonic(), data.train.labels, (cfg.get("randomness") or {}).get("seed") or 0
    prepared = Prepared.load(cfg, data)
    model = prepared.model
    require(
        labels.counts[0] or prepared.head.names is not None,
        "No training image has a label, and the model cannot go by class names: that takes an encoder with a "
        "text side, such as the default's.",
    )
    train = examples_of(prepared.embedder, data.train)
    if is_large(labels):
        return_large_blocks()
    model.head, evidence = prepared.head.fit(train.features, labels)
    if not labels.counts[0] and not evidence.names_seem_to_work:
        warnings.warn(_NO_SIGN, Notice, stacklevel=1)
    meta: dict[str, Any] = {
        "format": FORMAT,
        "release": __version__,
        "seed": seed,
        "iter": 0,
        "hierarchy": data.hierarchy.to_dict(),
        "image_shape": model.encoders[0].framing.shape,
        "model": model.settings,
        "evidence": vars(evidence),
        "labels": describe_labels(data),
        "labels_per_class": labels.per_class(),
        "config": cfg.to_dict(),
    }
    taught, found = Taught.of(model.head, train, prepared.head.spans, evidence.encoders), None
    if validate and data.val:
        found = assess(taught, train, examples_of(prepared.embedder, data.val), prepared.head)
    elif validate and labels.counts[0] and cfg.get("cross_validation"):
        found = cross_validate(taught, train, prepared.head, cfg.cross_validation, seed)
    meta["train_seconds"] = time.monotonic() - start
    metrics: dict[str, Any] = {"checkpoint_iter": 0, "train_seconds": meta["train_seconds"]}
    if validate and data.test:
        test = prepared.embedder.embed_many(data.test.pictures())
        metrics["test"] = score_batches(data.test.labels, in_batches(model.head, test))[0]
    fitted = Fitted({"meta": meta, "state_dict": model.state_dict()}, metrics, [])
    return with_assessment(fitted, taught, data, found, data.val or data.train)
