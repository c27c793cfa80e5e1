"""Class names as vectors in an encoder's space."""

import re
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.features.clip import TextSide
from hiermatch_mm.features.content import text_key
from hiermatch_mm.features.store import FeatureStore
from hiermatch_mm.progress import progress_bar
from hiermatch_mm.structures import Description, Hierarchy

_BATCH = 16


def prompts(hierarchy: Hierarchy, descriptions: Mapping[int, Description]) -> list[str]:
    """Return a caption for each finest class. A common name takes the place of its own."""
    captions = []
    for at, path in enumerate(hierarchy.paths[-1]):
        about = descriptions.get(at, Description())
        name, *above = (re.sub(r"[_\-]+", " ", part) for part in dict.fromkeys(reversed(path)))
        caption = " ".join(["a photo of", about.common_name or name, *above[:1]])
        captions.append(f"{caption}. {about.text}" if about.text else caption)
    return captions


def embed_texts(text: TextSide, captions: list[str], length: int, device: torch.device) -> Tensor:
    """Return unit vectors `[len(captions), length]`. They are stored, as images' features are."""
    vectors, keys = np.zeros((len(captions), length), dtype=np.float32), list(map(text_key, captions))
    with FeatureStore(text.fingerprint, length) as store:
        missing = np.flatnonzero(~store.read(keys, vectors))
        with progress_bar("Embedding class names", len(missing)) as advance:
            for rows in (missing[start : start + _BATCH] for start in range(0, len(missing), _BATCH)):
                vectors[rows] = text.encode([captions[row] for row in rows], device).numpy()
                store.add([keys[row] for row in rows], vectors[rows])
                advance(len(rows))
    return torch.nn.functional.normalize(torch.from_numpy(vectors))
