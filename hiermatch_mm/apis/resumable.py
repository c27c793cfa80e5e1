"""Prediction that goes on where it was stopped."""

import json
import os
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import TextIO

from hiermatch_mm import __version__
from hiermatch_mm.apis.model import Model, Prediction, expand
from hiermatch_mm.cache import Cache
from hiermatch_mm.encoders.content import text_key, version_of
from hiermatch_mm.estimators.answers import Thresholds
from hiermatch_mm.progress import announce, progress_bar

_SECONDS = 2  # between saves


@contextmanager
def resumable_predictions(
    model: Model, paths: Sequence[str], out: Path, accuracy: float, closed_set: bool
) -> Iterator[Iterator[Prediction]]:
    """As `model.predict`, but the first prediction comes once all are made.

    They are kept in the cache until the context ends without an error. The same job, which is the same model and
    settings for the same `out`, then predicts only the files that are new, have changed or could not be read.
    """
    thresholds = model.thresholds(accuracy, closed_set)
    job = repr((__version__, model.version, accuracy, closed_set))
    name = f"predictions-{text_key(ascii(os.path.abspath(out))).hex()}"

    def predictions() -> Iterator[Prediction]:
        _predict_the_rest(model, paths, thresholds, job, done, listing)
        listing.seek(0)
        for image, key in map(json.loads, listing):
            names, confidence, *others = json.loads(done.get(bytes.fromhex(key)) or b"")
            yield Prediction(image, tuple(names), tuple(confidence), *others)

    with Cache.open(name) as done, tempfile.TemporaryFile("w+") as listing:
        yield model.watching_for_drift(predictions())
    Cache.remove(name)


def _predict_the_rest(
    model: Model, paths: Sequence[str], thresholds: Thresholds, job: str, done: Cache, listing: TextIO
) -> None:
    """Put a prediction for every image into `done`, and a line with its path and key into `listing`."""
    waiting, unsaved, saved_at, skipped = deque[bytes](), dict[bytes, bytes](), time.monotonic(), 0

    def to_do() -> Iterator[str]:
        nonlocal skipped
        for image in map(str, expand(paths)):
            key = text_key(job + ascii(os.path.abspath(image)), version_of(image))
            print(json.dumps([image, key.hex()]), file=listing)
            if (earlier := done.get(key)) and Prediction(image, *json.loads(earlier)).error is None:
                skipped += 1
                advance(1)
            else:
                waiting.append(key)
                yield image

    with progress_bar("Predicting", None) as advance:
        try:
            for found in model.read(model.embedder.stream(to_do()), thresholds):
                unsaved[waiting.popleft()] = json.dumps(astuple(found)[1:]).encode()
                advance(1)
                if time.monotonic() - saved_at > _SECONDS:
                    done.put(unsaved.items())
                    unsaved, saved_at = {}, time.monotonic()
        finally:
            done.put(unsaved.items())
    if skipped:
        announce(f"{skipped:,} images were already predicted, and were not read again.")
