"""Whether decoding keeps up with the encoders."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from contenders.turns import Serve
from hiermatch_mm.devices import choose_device
from hiermatch_mm.encoders.embedder import Embedded, Embedder
from hiermatch_mm.encoders.encoder import Encoder
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.progress import decoding_threads, prefetched

NETWORKS = ("vit_small_patch14_dinov2", "vit_base_patch16_siglip_224")
"""The default recipe's. Their weights are random, which costs the same and needs no download."""


def _embedder() -> Embedder:
    backbones = {name: {"type": "hiermatch_mm.TimmBackbone", "name": name, "pretrained": False} for name in NETWORKS}
    return Embedder([Encoder(*pair, Framing((3, 224, 224))) for pair in backbones.items()], choose_device())


def _batches(embedder: Embedder, photos: Sequence[str]) -> list[Embedded]:
    parts = (photos[start : start + embedder.batch_size] for start in range(0, len(photos), embedder.batch_size))
    return [Embedded(part, np.zeros((len(part), embedder.spans[-1].stop), np.float32)) for part in parts]


def encoders_only(photos: Sequence[str], serve: Serve) -> None:
    embedder = _embedder()
    loaded = [batch for _, batch in prefetched(embedder.load, _batches(embedder, photos))]
    serve(lambda: [embedder.compute(*batch) for batch in loaded])


def decoding_only(photos: Sequence[str], serve: Serve) -> None:
    batches = _batches(embedder := _embedder(), photos)
    serve(lambda: deque(prefetched(embedder.load, batches, threads=decoding_threads()), maxlen=0))


def both(photos: Sequence[str], serve: Serve) -> None:
    embedder = _embedder()
    serve(lambda: deque(embedder.stream(photos), maxlen=0))
