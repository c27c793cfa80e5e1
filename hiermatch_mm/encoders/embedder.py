"""From pictures to the joined features of some encoders."""

import os
import time
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, islice, pairwise, tee
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.devices import is_out_of_memory
from hiermatch_mm.encoders import ranks
from hiermatch_mm.encoders.content import content_key, content_keys, version_of
from hiermatch_mm.encoders.encoder import Encoder, TrainedEncoder, views_of
from hiermatch_mm.encoders.on_disk import FeatureFile
from hiermatch_mm.encoders.precision import CheckedPrecision, fast_type
from hiermatch_mm.encoders.store import FeatureStore
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.evaluation.folds import Features
from hiermatch_mm.images.decode import BadImageError, Picture, read_picture
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.progress import announce, decoding_threads, prefetched, progress_bar
from hiermatch_mm.structures import Sample

_IN_MEMORY = 2**26  # numbers
_WORTH_A_WORD = 10  # seconds
_OUT_OF_REACH = (
    "Another process cannot read photos that this one can, so this one embeds them. Give every node the same paths."
)
Filled = tuple[np.ndarray, dict[int, BadImageError]]
"""Some rows that are done, and the errors of those among them that could not be read."""
Stores = list[FeatureStore | None]
"""For each encoder. A trained one has none."""
Pixels = dict[tuple[int, Framing], np.ndarray]
"""By a batch's row and the way that it is framed."""


@dataclass
class Embedded:
    """A batch. `features` is `[n, all encoders' features]`, with zeros for the rows in `errors`."""

    pictures: Sequence[Picture]
    features: np.ndarray
    missing: np.ndarray | None = None
    """`[n, encoders]`: what the store lacked, and so is computed. None until the store has been asked."""
    errors: dict[int, BadImageError] = field(default_factory=dict)


class Embedder:
    """Computes only the features that are not stored, and decodes an image once for encoders that frame it alike.

    Args:
        amp: Compute in 16 bits where the device is quicker so, and the features stay the same.

    Attributes:
        spans: Each encoder's columns.
        views: The width of each view of each encoder, in turn.
    """

    def __init__(self, encoders: Sequence[Encoder | TrainedEncoder], device: torch.device, amp: bool = True) -> None:
        self.encoders, self.device, self.amp = [encoder.to(device) for encoder in encoders], device, amp
        self.spans = [slice(*ends) for ends in pairwise([0, *accumulate(part.num_features for part in encoders)])]
        self.views = views_of(encoders)
        self._networks = [CheckedPrecision(encoder, fast_type(device) if amp else None) for encoder in encoders]
        self.batch_size = (
            128 if max(part.framing.side for part in encoders) <= 64 else 16 if device.type == "cpu" else 64
        )
        self._at_once = self.batch_size

    def stream(self, pictures: Iterable[Picture]) -> Iterator[Embedded]:
        """Yield batches as the pictures arrive. The store is read, and nothing is added to it."""
        _ = self._stores_to_read  # opened here, or each decoding thread might open them
        remaining = iter(pictures)
        batches = iter(lambda: list(islice(remaining, self.batch_size)), [])
        return self._run(Embedded(part, self._zeros(len(part))) for part in batches)

    def embed(self, pictures: Sequence[Picture], stores: Stores | None = None) -> Tensor:
        """Return the features of them all, and store the new ones. A picture that cannot be read is an error."""
        features = self._zeros(len(pictures))
        with closing(self.fill(pictures, features, stores)) as steps:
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
        stores = self._open_stores()  # once, since that sorts all of their keys
        for start in range(0, len(pictures), size):
            announce(f"Images {start + 1:,} to {min(start + size, len(pictures)):,}, of {len(pictures):,}.")
            file.append(self.embed(pictures[start : start + size], stores).numpy())
        return file

    def fill(
        self, pictures: Sequence[Picture], features: np.ndarray, stores: Stores | None = None
    ) -> Generator[Filled, None, None]:
        """Write their features into that array and the store. The first step has all that were stored already."""
        self.__dict__.pop("_stores_to_read", None)
        with ExitStack() as stack:
            stores = [None if store is None else stack.enter_context(store) for store in stores or self._open_stores()]
            versions = list(map(version_of, pictures))
            keys = content_keys(pictures, versions) if stores[0] is not None else []
            missing = self._look_up(keys, stores, features)
            todo = np.flatnonzero(missing.any(axis=1))
            yield np.flatnonzero(~missing.any(axis=1)), {}

            batches = [todo[start : start + self.batch_size] for start in range(0, len(todo), self.batch_size)]
            orders = (Embedded([pictures[row] for row in rows], features[rows], missing[rows]) for rows in batches)
            for rows, batch in zip(batches, self._run(orders), strict=True):
                features[rows] = batch.features
                # A file that changed since its key was made must not be stored under that key.
                same = np.array(
                    [bool(keys and keys[row]) and version_of(pictures[row]) == versions[row] for row in rows]
                )
                same[list(batch.errors)] = False
                for store, span, new in zip(stores, self.spans, missing[rows].T, strict=True):
                    if store is not None:
                        store.add([keys[row] for row in rows[same & new]], batch.features[same & new, span])
                yield rows, {int(rows[at]): error for at, error in batch.errors.items()}

    def __call__(self, batches: Iterable[Embedded]) -> Iterator[Embedded]:
        """Complete batches in this process, decoding the next ones meanwhile."""
        is_cpu = self.device.type == "cpu"
        for _, (batch, pixels) in prefetched(self.load, batches, not is_cpu, None if is_cpu else decoding_threads()):
            yield self.compute(batch, pixels)

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process it computes on that one's own device of this kind."""
        encoders = self.encoders if self.device.type == "cpu" else [deepcopy(part).cpu() for part in self.encoders]
        return Embedder, (encoders, torch.device(self.device.type), self.amp)

    def _run(self, batches: Iterable[Embedded]) -> Iterator[Embedded]:
        return self(batches) if ranks.size() == 1 else self._shared(batches)

    def _shared(self, batches: Iterable[Embedded]) -> Iterator[Embedded]:
        """Have every rank complete some. They are the batches of a lone process, and so give its features."""
        given, sent = tee(batches)
        orders = (replace(batch, pictures=list(map(_from_anywhere, batch.pictures))) for batch in sent)
        each = 2 if self.device.type == "cpu" else 4 * decoding_threads()  # some seconds of work
        for batch, done in zip(given, ranks.share_out(self, orders, each), strict=True):
            # What failed is tried here too, so that the errors are those of this process.
            failed = list(done.errors)
            retry = Embedded([batch.pictures[row] for row in failed], self._zeros(len(failed)))
            errors = self.load(retry)[0].errors if failed else {}
            if len(errors) == len(failed):
                yield replace(done, pictures=batch.pictures, errors={failed[at]: error for at, error in errors.items()})
            else:
                warnings.warn(_OUT_OF_REACH, Notice, stacklevel=1)
                yield self.compute(*self.load(batch))

    def _zeros(self, rows: int) -> np.ndarray:
        return np.zeros((rows, self.spans[-1].stop), dtype=np.float32)

    @cached_property
    def _stores_to_read(self) -> Stores:
        return self._open_stores()

    def _open_stores(self) -> Stores:
        suffix = "" if self.amp else "-float32"
        return [
            FeatureStore(part.fingerprint + suffix, part.num_features) if isinstance(part, Encoder) else None
            for part in self.encoders
        ]

    def _look_up(self, keys: list[bytes], stores: Stores, features: np.ndarray) -> np.ndarray:
        """Fill in what is stored, and return what is missing."""
        missing = np.ones((len(features), len(stores)), dtype=bool)
        for at, (store, span) in enumerate(zip(stores, self.spans, strict=True)):
            if store:
                missing[:, at] = ~store.read(keys, features[:, span])
        return missing

    def load(self, batch: Embedded) -> tuple[Embedded, Pixels]:
        """Decode the pictures whose features are not stored. Any thread may call this."""
        if (missing := batch.missing) is None:
            stores = self._stores_to_read
            missing = self._look_up(
                list(map(content_key, batch.pictures)) if any(stores) else [], stores, batch.features
            )
        batch, pixels = replace(batch, missing=missing, errors={}), Pixels()
        for row, at in np.argwhere(missing).tolist():
            if (key := (row, self.encoders[at].framing)) not in pixels and row not in batch.errors:
                try:
                    pixels[key] = read_picture(batch.pictures[row], key[1])
                except BadImageError as error:
                    batch.errors[row] = error
        return batch, pixels

    def compute(self, batch: Embedded, pixels: Pixels) -> Embedded:
        """Run the encoders on what `load` gave."""
        assert batch.missing is not None
        for encoder, network, span, missing in zip(
            self.encoders, self._networks, self.spans, batch.missing.T, strict=True
        ):
            if rows := [row for row in np.flatnonzero(missing).tolist() if row not in batch.errors]:
                images = torch.from_numpy(np.stack([pixels[row, encoder.framing] for row in rows]))
                batch.features[rows, span] = self._in_parts(network, images).numpy()
        return batch

    def _in_parts(self, network: CheckedPrecision, images: Tensor) -> Tensor:
        """If memory runs out, halve how many images go through at once, for this batch and all later ones."""
        while True:
            try:
                return torch.cat([network(part.to(self.device)).cpu() for part in images.split(self._at_once)])
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                advice, tried = "Close other programs, or choose a smaller --backbone.", min(self._at_once, len(images))
                require(tried > 1, f"{self.device} has too little memory to embed one image. {advice}")
                self._at_once = tried // 2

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


def _from_anywhere(picture: Picture) -> Picture:
    if isinstance(picture, Sample):
        return replace(picture, path=os.path.join(os.getcwd(), picture.path))
    return os.path.join(os.getcwd(), picture) if isinstance(picture, str | Path) else picture


def _in_words(seconds: float) -> str:
    if seconds < 90:
        return f"about {round(seconds, -1):.0f} seconds"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
