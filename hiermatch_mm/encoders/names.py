"""Class names as vectors in an encoder's space."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hiermatch_mm.encoders.clip import TextSide
from hiermatch_mm.encoders.content import text_key
from hiermatch_mm.encoders.store import FeatureStore
from hiermatch_mm.labels.names.spelling import fold_heading
from hiermatch_mm.progress import progress_bar
from hiermatch_mm.structures import Description, Hierarchy
from hiermatch_mm.structures.hierarchy import placeholder

_BATCH = 16


def prompts(hierarchy: Hierarchy, descriptions: Mapping[int, Description]) -> list[tuple[str, str, str]]:
    """Return three captions for each finest class. A common name leads, with any scientific one after it."""
    captions = []
    for at, path in enumerate(hierarchy.paths[-1]):
        about = descriptions.get(at, Description())
        named = [name for name, level in zip(path, hierarchy.levels, strict=True) if name != placeholder(level)]
        name, *above = (re.sub(r"[_\-]+", " ", part) for part in dict.fromkeys(reversed(named or path)))
        if (
            above
            and list(map(fold_heading, hierarchy.levels[-2:])) == ["genus", "species"]
            and _is_genus_and_epithet(path[-2], name)
        ):
            name = f"{above.pop(0)} {name}"
        is_binomial = _is_genus_and_epithet(*name.partition(" ")[::2])
        after = [name] if about.common_name and is_binomial else above[:1]
        name = about.common_name or name
        captions.append(
            (
                " ".join([f"a photo of {name}", *after]),
                ", a kind of ".join([f"a photo of {name}", *above[:1]]),
                f"{name}. {about.text}" if about.text else name,
            )
        )
    return captions


def _is_genus_and_epithet(first: str, second: str) -> bool:
    return first.isalpha() and first.istitle() and second.isalpha() and second.islower()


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
