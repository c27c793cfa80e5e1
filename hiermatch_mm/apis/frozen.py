"""The frozen recipe: from a dataset, through stored features and a head, to a scored model."""

import time
import warnings
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from mmengine.config import Config

from hiermatch_mm import __version__
from hiermatch_mm.apis.assessing import examples_of, with_assessment
from hiermatch_mm.artifacts.checkpoint import FORMAT
from hiermatch_mm.artifacts.metadata import HeadNotes
from hiermatch_mm.artifacts.model_folder import Fitted
from hiermatch_mm.artifacts.resume_rule import describe_labels
from hiermatch_mm.datasets import Splits
from hiermatch_mm.encoders.encoder import Encoder
from hiermatch_mm.encoders.loaded import LoadedEncoders
from hiermatch_mm.encoders.network import Network
from hiermatch_mm.encoders.settings import FROZEN
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.estimators.assessment import fit_and_assess
from hiermatch_mm.estimators.evidence import names_seem_to_work
from hiermatch_mm.estimators.head import Evidence, HeadFitter
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.whole_tree import score

_NO_SIGN = (
    "The class names show no sign of working on these photos, so the predictions may be no better than chance. "
    "Add a common_name or description column to the taxonomy, or label the images that `hiermatch suggest` picks."
)


def fit_frozen(cfg: Config, data: Splits, validate: bool = True) -> Fitted:
    """Fit on every training label. Score on the validation images, or else out of fold, and on the test images."""
    for notice in data.notices:
        warnings.warn(notice, Notice, stacklevel=1)
    start, labels, loaded = time.monotonic(), data.train.labels, LoadedEncoders(cfg)
    encoders, embedder, fitter = loaded.encoders, loaded.embedder, loaded.fitter_for(data.hierarchy, data.descriptions)
    del loaded  # and with it the text networks
    require(
        labels.counts[0] or fitter.names,
        "No training image has a label, and the model cannot go by class names: that takes an encoder with a "
        "text side, such as the default's.",
    )
    train = examples_of(embedder, data.train)
    val = examples_of(embedder, data.val) if validate and data.val else None
    result = fit_and_assess(fitter, train, val, (validate and cfg.get("cross_validation")) or 0)
    notes = _notes(result.evidence, encoders, fitter, train)
    if not labels.counts[0] and not notes.names_seem_to_work:
        warnings.warn(_NO_SIGN, Notice, stacklevel=1)
    meta: dict[str, Any] = {
        "format": FORMAT,
        "release": __version__,
        "seed": fitter.seed,
        "iter": 0,
        "hierarchy": data.hierarchy.to_dict(),
        "image_shape": encoders[0].framing.shape,
        "model": {"type": FROZEN, "encoders": [encoder.settings for encoder in encoders], "amp": embedder.amp},
        "evidence": vars(notes),
        "labels": describe_labels(data),
        "labels_per_class": labels.per_class(),
        "config": cfg.to_dict(),
        "train_seconds": time.monotonic() - start,
    }
    metrics: dict[str, Any] = {"checkpoint_iter": 0, "train_seconds": meta["train_seconds"]}
    if revisions := {encoder.name: encoder.revision for encoder in encoders if encoder.revision}:
        meta["revisions"] = metrics["revisions"] = revisions
    if validate and data.test:
        features = embedder.embed_many(data.test.pictures())
        metrics["test"] = score(result.head, features, data.test.whole_labels, data.hierarchy, top_down=True)
    weights = Network(encoders, result.head, embedder.amp).state_dict()
    fitted = Fitted({"meta": meta, "state_dict": weights}, metrics, [])
    return with_assessment(fitted, result.model, data, result.assessment, data.val or data.train)


def _notes(found: Evidence, encoders: Sequence[Encoder], fitter: HeadFitter, train: Examples) -> HeadNotes:
    views = train.features[np.arange(0, len(train), len(train) // 1000 + 1)].split(list(fitter.views), dim=1)
    seem_to_work = any(names_seem_to_work(views[int(view)], names) for view, names in fitter.names.items())
    of_views = iter(found.views)
    shares = [sum(islice(of_views, len(encoder.views))) for encoder in encoders]
    return HeadNotes(
        shares,
        found.names,
        seem_to_work,
        found.unlabelled_weight,
        found.temperature,
        len(found.outliers),
        found.uses_unlabelled,
    )
