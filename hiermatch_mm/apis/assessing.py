"""Adds to a fitted model its score, and what its answers go by."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.artifacts.checkpoint import ASSESSED_VERSION, to_plain
from hiermatch_mm.artifacts.model_folder import Fitted
from hiermatch_mm.datasets import ImageSet, Splits
from hiermatch_mm.datasets.file_images import FileImages
from hiermatch_mm.devices import choose_device
from hiermatch_mm.encoders.embedder import Embedder
from hiermatch_mm.encoders.network import restore
from hiermatch_mm.estimators.assessment import Assessment, Validation
from hiermatch_mm.estimators.fitted import FittedModel
from hiermatch_mm.estimators.head import fit_projection
from hiermatch_mm.evaluation.estimate import rows_to_score
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.whole_tree import score
from hiermatch_mm.reports.mistakes import worst_mistakes
from hiermatch_mm.structures.sampling import spread_evenly

_PER_CLASS, _OTHERS = 100, 2000


def examples_of(embedder: Embedder, images: ImageSet) -> Examples:
    return Examples(embedder.embed_many(images.pictures()), images.labels, images.provenance)


def with_assessment(
    fitted: Fitted, model: FittedModel, data: Splits, found: Assessment | None, scored: ImageSet
) -> Fitted:
    """`found` is the assessment on the images `scored`, if there is one."""
    assert model.reader.novelty_detector is not None
    meta = fitted.checkpoint["meta"] | {"version": ASSESSED_VERSION, "top_down": True}
    checkpoint = fitted.checkpoint | {"meta": meta, "novelty_detector": model.reader.novelty_detector.state_dict()}
    if isinstance(data.train.images, FileImages):
        checkpoint["trained_on"] = torch.from_numpy(
            np.unique(data.train.provenance.contents[data.train.labels.depths > 0])
        )
    if found is None:
        return replace(fitted, checkpoint=to_plain(checkpoint))
    predictions = replace(found.predictions, images=scored.indices[found.predictions.images])
    scores = dict(found.scores)
    if data.whole_tree not in (None, data.hierarchy):  # the head's own tree would flatter it
        scores.pop("tree_distance", None)
    meta |= {"val": scores, "assessment": found.notes()}
    checkpoint |= {"held_out": predictions.to_tensors(), "calibration_set": found.calibration_set.to_tensors()}
    metrics = fitted.metrics | {"val": scores, **found.notes()}
    mistakes = worst_mistakes(predictions, scored.images, data.hierarchy)
    return replace(fitted, checkpoint=to_plain(checkpoint), metrics=metrics, mistakes=mistakes)


def assess_network(fitted: Fitted, data: Splits, device: str | None, is_val_given: bool) -> Fitted:
    """Embed the validation images, and enough training images to know each class and its share."""
    chosen = choose_device(device)
    network = restore(fitted.checkpoint, Path("model.pth"))[0].to(chosen)
    embedder, labels = Embedder(network.encoders, chosen, network.amp), data.train.labels

    @torch.no_grad()
    def classify(features: Tensor) -> Tensor:
        return network.head(features.to(chosen)).cpu()

    seed = fitted.checkpoint["meta"]["seed"]
    rng, fine, others = np.random.default_rng(seed), labels.labelled(-1), labels.unlabelled(-1)
    kept = fine[spread_evenly(labels.values[fine, -1], rng)[0] < _PER_CLASS]
    sample = rng.permutation(others)[:_OTHERS]
    train = examples_of(embedder, data.train.take(np.concatenate([kept, sample])))
    projection = fit_projection(train.features, train.labels, np.ones(len(train)), embedder.views, None, rng)
    if data.test:  # the run scored the likeliest finest class, and the model will decode from the top
        features = embedder.embed_many(data.test.pictures())
        test = score(classify, features, data.test.whole_labels, data.hierarchy, top_down=True)
        fitted = replace(fitted, metrics=fitted.metrics | {"test": fitted.metrics.get("test", {}) | test})
    model = FittedModel.of(classify, projection, train, seed)
    if not data.val or not len(rows_to_score(data.val.labels, data.val.provenance)):
        return with_assessment(_without_score(fitted), model, data, None, data.train)
    sizes = model.class_sizes(train.take(np.arange(len(kept), len(train))), seed) * len(others) / max(len(sample), 1)
    sizes += labels.per_class()[-1] + data.val.labels.per_class()[-1]
    found = Validation(train, examples_of(embedder, data.val), None if is_val_given else sizes).assess(model)
    return with_assessment(fitted, model, data, found, data.val)


def _without_score(fitted: Fitted) -> Fitted:
    """The run may have validated on easy images alone."""

    def without(content: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in content.items() if key not in ("val", "held_out")}

    checkpoint = without(fitted.checkpoint) | {"meta": without(fitted.checkpoint["meta"])}
    return replace(fitted, checkpoint=checkpoint, metrics=without(fitted.metrics), mistakes=[])
