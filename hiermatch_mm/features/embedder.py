"""From pictures to the joined features of some encoders."""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.features.content import content_key, content_keys, version_of
from hiermatch_mm.features.encoder import Encoder, TrainedEncoder, spans_of
from hiermatch_mm.features.on_disk import FeatureFile, Features
from hiermatch_mm.features.precision import CheckedPrecision, fast_type
from hiermatch_mm.features.store import FeatureStore
from hiermatch_mm.images.decode import BadImageError, Picture, read_picture
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.progress import announce, prefetched, progress_bar

_IN_MEMORY = 2**26  # numbers
_WORTH_A_WORD = 10  # seconds
Filled = tuple[np.ndarray, dict[int, BadImageError]]
"""Some rows that are done, and the errors of those among them that could not be read."""


@dataclass
class Embedded:
    """A batch. `features` is `[n, all encoders' features]`, with zeros for the rows in `errors`."""

    pictures: Sequence[Picture]
    features: np.ndarray
    missing: np.ndarray
    """`[n, encoders]`: what the store lacked, and so is computed."""
    errors: dict[int, BadImageError] = field(default_factory=dict)
    pixels: dict[tuple[int, Framing], np.ndarray] = field(default_factory=dict)


class Embedder:
    """Computes only the features that are not stored, and decodes an image once for encoders that frame it alike.

    Args:
        amp: Compute in 16 bits where the device is quicker so, and the features stay the same.

    Attributes:
        spans: Each encoder's columns.
    """

    def __init__(self, encoders: Sequence[Encoder | TrainedEncoder], device: torch.device, amp: bool = True) -> None:
        self.encoders, self.device, self.amp = [encoder.to(device) for encoder in encoders], device, amp
        self.spans = spans_of(encoders)
        self._networks = [CheckedPrecision(encoder, fast_type(device) if amp else None) for encoder in encoders]
        self.batch_size = (
            128 if max(part.framing.side for part in encoders) <= 64 else 16 if device.type == "cpu" else 64
        )

    def stream(self, pictures: Iterable[Picture]) -> Iterator[Embedded]:
        """Yield batches as the pictures arrive. The store is read, and nothing is added to it."""
        stores, remaining = self._stores_to_read, iter(pictures)

        def load(part: Sequence[Picture]) -> Embedded:
            features = np.zeros((len(part), self.spans[-1].stop), dtype=np.float32)
            keys = list(map(content_key, part)) if any(stores) else []
            return self._decode(self._look_up(part, keys, stores, features))

        batches = iter(lambda: list(islice(remaining, self.batch_size)), [])
        return (self._compute(batch) for _, batch in prefetched(load, batches, self.device.type != "cpu"))

    def embed(self, pictures: Sequence[Picture]) -> Tensor:
        """Return the features of them all, and store the new ones. A picture that cannot be read is an error."""
        features = np.zeros((len(pictures), self.spans[-1].stop), dtype=np.float32)
        with closing(self.fill(pictures, features)) as steps:
            todo = len(pictures) - len(next(steps)[0])
            with progress_bar("Embedding", todo) as advance:
                for rows, errors in self._timed(steps, todo):
                    for error in errors.values():
                        raise error
                    advance(len(rows))
        return torch.from_numpy(features)

    def embed_many(self, pictures: Sequence[Picture]) -> Features:
        """As `embed`, but features that would take much memory are left on the disk."""
        width = self.spans[-1].stop
        if len(pictures) * width <= _IN_MEMORY:
            return self.embed(pictures)
        file, size = FeatureFile(width), _IN_MEMORY // width
        for start in range(0, len(pictures), size):
            announce(f"Images {start + 1:,} to {min(start + size, len(pictures)):,}, of {len(pictures):,}.")
            file.append(self.embed(pictures[start : start + size]).numpy())
        return file

    def fill(self, pictures: Sequence[Picture], features: np.ndarray) -> Generator[Filled, None, None]:
        """Write their features into that array and the store. The first step has all that were stored already."""
        self.__dict__.pop("_stores_to_read", None)
        with ExitStack() as stack:
            stores = [None if store is None else stack.enter_context(store) for store in self._open_stores()]
            versions = list(map(version_of, pictures))
            keys = content_keys(pictures, versions) if stores[0] is not None else []
            missing = self._look_up(pictures, keys, stores, features).missing
            todo = np.flatnonzero(missing.any(axis=1))
            yield np.flatnonzero(~missing.any(axis=1)), {}

            def load(rows: np.ndarray) -> Embedded:
                return self._decode(Embedded([pictures[row] for row in rows], features[rows], missing[rows]))

            batches = [todo[start : start + self.batch_size] for start in range(0, len(todo), self.batch_size)]
            for rows, batch in prefetched(load, batches, self.device.type != "cpu"):
                features[rows] = self._compute(batch).features
                # A file that changed since its key was made must not be stored under that key.
                same = np.array(
                    [bool(keys and keys[row]) and version_of(pictures[row]) == versions[row] for row in rows]
                )
                same[list(batch.errors)] = False
                for store, span, new in zip(stores, self.spans, batch.missing.T, strict=True):
                    if store is not None:
                        store.add([keys[row] for row in rows[same & new]], batch.features[same & new, span])
                yield rows, {int(rows[at]): error for at, error in batch.errors.items()}

    @cached_property
    def _stores_to_read(self) -> list[FeatureStore | None]:
        return self._open_stores()

    def _open_stores(self) -> list[FeatureStore | None]:
        suffix = "" if self.amp else "-float32"
        return [
            FeatureStore(part.fingerprint + suffix, part.num_features) if isinstance(part, Encoder) else None
            for part in self.encoders
        ]

    def _look_up(
        self, pictures: Sequence[Picture], keys: list[bytes], stores: list[FeatureStore | None], features: np.ndarray
    ) -> Embedded:
        missing = np.ones((len(pictures), len(stores)), dtype=bool)
        for at, (store, span) in enumerate(zip(stores, self.spans, strict=True)):
            if store:
                missing[:, at] = ~store.read(keys, features[:, span])
        return Embedded(pictures, features, missing)

    def _decode(self, batch: Embedded) -> Embedded:
        for row, at in np.argwhere(batch.missing).tolist():
            if (key := (row, self.encoders[at].framing)) not in batch.pixels and row not in batch.errors:
                try:
                    batch.pixels[key] = read_picture(batch.pictures[row], key[1])
                except BadImageError as error:
                    batch.errors[row] = error
        return batch

    def _compute(self, batch: Embedded) -> Embedded:
        for encoder, network, span, missing in zip(
            self.encoders, self._networks, self.spans, batch.missing.T, strict=True
        ):
            if rows := [row for row in np.flatnonzero(missing).tolist() if row not in batch.errors]:
                pixels = torch.from_numpy(np.stack([batch.pixels[row, encoder.framing] for row in rows]))
                batch.features[rows, span] = network(pixels.to(self.device)).cpu().numpy()
        return batch

    def _timed(self, batches: Iterable[Filled], total: int) -> Iterator[Filled]:
        """Pass batches on, and say how long all will take once the rate is known. The first one is slower."""
        start, is_said = 0.0, False
        for number, batch in enumerate(batches):
            if number == 1:
                start = time.monotonic()
            elif number > 2 and not is_said and (spent := time.monotonic() - start) > 3:
                is_said = True
                if (seconds := spent / (number - 1) * (total / self.batch_size - number)) > _WORTH_A_WORD:
                    announce(f"Embedding {total:,} images will take {_in_words(seconds)}.")
            yield batch


def _in_words(seconds: float) -> str:
    if seconds < 90:
        return f"about {round(seconds, -1):.0f} seconds"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
