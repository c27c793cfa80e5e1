"""Class names as vectors in an encoder's space."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hiermatch_mm.features.clip import TextSide
from hiermatch_mm.features.content import text_key
from hiermatch_mm.features.store import FeatureStore
from hiermatch_mm.progress import progress_bar
from hiermatch_mm.structures import Description, Hierarchy

_BATCH = 16


def prompts(hierarchy: Hierarchy, descriptions: Mapping[int, Description]) -> list[tuple[str, str, str]]:
    """Return three captions for each finest class. A common name takes the place of its own."""
    captions = []
    for at, path in enumerate(hierarchy.paths[-1]):
        about = descriptions.get(at, Description())
        name, *above = (re.sub(r"[_\-]+", " ", part) for part in dict.fromkeys(reversed(path)))
        name = about.common_name or name
        captions.append(
            (
                " ".join([f"a photo of {name}", *above[:1]]),
                ", a kind of ".join([f"a photo of {name}", *above[:1]]),
                f"{name}. {about.text}" if about.text else name,
            )
        )
    return captions


def embed_texts(text: TextSide, by_class: Sequence[Sequence[str]], length: int, device: torch.device) -> Tensor:
    """Return `[classes, length]`: the mean direction of each one's captions. Those are stored, as features are."""
    captions = [caption for several in by_class for caption in several]
    vectors, keys = np.zeros((len(captions), length), dtype=np.float32), list(map(text_key, captions))
    with FeatureStore(text.fingerprint, length) as store:
        missing = np.flatnonzero(~store.read(keys, vectors))
        with progress_bar("Embedding class names", len(missing)) as advance:
            for rows in (missing[start : start + _BATCH] for start in range(0, len(missing), _BATCH)):
                vectors[rows] = text.encode([captions[row] for row in rows], device).numpy()
                store.add([keys[row] for row in rows], vectors[rows])
                advance(len(rows))
    return normalize(normalize(torch.from_numpy(vectors)).view(len(by_class), -1, length).sum(dim=1))
