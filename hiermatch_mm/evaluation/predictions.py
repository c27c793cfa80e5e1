"""Predictions for labelled images, as a checkpoint keeps them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.evaluation.decode import Decoder


@dataclass(frozen=True)
class Predictions:
    """A model's predicted paths for some images, beside their labels.

    Attributes:
        images: `[n]` positions in the dataset's store of images.
        paths: `[n, levels]` class indices.
        confidence: `[n, levels]`, which never rises from coarse to fine.
        labels: `[n, levels]`, -1 where unknown.
    """

    images: np.ndarray
    paths: np.ndarray
    confidence: np.ndarray
    labels: np.ndarray

    @classmethod
    def decode(cls, decoder: Decoder, log_probs: Tensor, images: np.ndarray, labels: np.ndarray) -> "Predictions":
        paths, confidence = decoder.answer(log_probs.float().cpu())
        return cls(images, paths.numpy(), confidence.numpy(), labels)

    @classmethod
    def join(cls, parts: Sequence["Predictions"]) -> "Predictions":
        joined = [np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)]
        order = np.argsort(joined[0], kind="stable")
        return cls(*(values[order] for values in joined))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> "Predictions":
        return cls(*(tensors[field.name].numpy() for field in fields(cls)))

    def to_tensors(self) -> dict[str, Tensor]:
        return {field.name: torch.from_numpy(getattr(self, field.name)) for field in fields(self)}
