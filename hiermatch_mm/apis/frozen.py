"""The frozen recipe: from a dataset, through stored features and a head, to a scored model."""

import time
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.config import Config
from torch import Tensor

from hiermatch_mm import __version__
from hiermatch_mm.apis.assessing import examples_of, with_assessment
from hiermatch_mm.artifacts.checkpoint import FORMAT, to_plain
from hiermatch_mm.artifacts.model_folder import Fitted
from hiermatch_mm.artifacts.privacy import without_paths
from hiermatch_mm.artifacts.resume_rule import describe_labels
from hiermatch_mm.artifacts.saved_model import harmless
from hiermatch_mm.datasets import ImageSet, Splits
from hiermatch_mm.devices import choose_device
from hiermatch_mm.engine.allocator import keep_freed_memory
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation.folds import in_batches
from hiermatch_mm.evaluation.scores import score_batches
from hiermatch_mm.features.assessment import Taught, assess, cross_validate
from hiermatch_mm.features.embedder import Embedder
from hiermatch_mm.features.head import RidgeHead
from hiermatch_mm.features.model import FrozenModel, FrozenSettings
from hiermatch_mm.features.names import embed_texts, prompts
from hiermatch_mm.features.published import load_encoder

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
        settings, device = FrozenSettings(**cfg.to_dict()["model"]), choose_device(cfg.get("device"))
        captions, encoders, names = prompts(data.hierarchy, data.descriptions), [], []
        for part in settings.each_encoder(cfg.dataset.get("image_size")):
            encoder, text = load_encoder(part)
            harmless(without_paths(to_plain(encoder.settings)), "The model")  # refuse what could not be opened again
            encoders.append(encoder)
            vectors = torch.zeros(len(captions), encoder.num_features)
            names.append(embed_texts(text, captions, vectors.shape[1], device) if text and settings.names else vectors)
        keep_freed_memory()
        model = FrozenModel(encoders, data.hierarchy, settings.amp)
        texts = sum(bool(vectors.any()) for vectors in names)  # several text sides are averaged
        embedder = Embedder(encoders, device, settings.amp)
        return cls(
            model,
            embedder,
            RidgeHead(embedder.spans, torch.cat(names, dim=1) / max(texts, 1), settings.head_settings()),
        )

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
        metrics["test"] = score_batches(data.test.labels, in_batches(model.head, prepared.embed(data.test)))[0]
    fitted = Fitted({"meta": meta, "state_dict": model.state_dict()}, metrics, [])
    return with_assessment(fitted, taught, data, found, data.val or data.train)
