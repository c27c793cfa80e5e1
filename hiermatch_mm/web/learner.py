"""The background work: embedding, refitting, scoring and writing the model, by turns on one thread."""

import threading
import time
import warnings
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from dataclasses import replace

import numpy as np
import torch
from mmengine.config import Config

from hiermatch_mm.encoders.loaded import LoadedEncoders
from hiermatch_mm.errors import HierMatchError, Notice, first_line
from hiermatch_mm.estimators.head import HeadFitter
from hiermatch_mm.images.inspection import inspect_images
from hiermatch_mm.labels.records import Problems
from hiermatch_mm.structures import Provenance
from hiermatch_mm.structures.sampling import spread_evenly
from hiermatch_mm.web.advice import advise
from hiermatch_mm.web.history import ScoreHistory
from hiermatch_mm.web.queues import Queues
from hiermatch_mm.web.review import Review, review
from hiermatch_mm.web.tree import Shape

_FIRST_CHUNK, _LARGEST_CHUNK, _GROWTH = 64, 16_384, 1.25


class Learner:
    """Other threads may read its attributes at any time.

    Args:
        write_model: Fits the model folder, and returns what to say about it.

    Attributes:
        activity: "loading", "embedding", "learning", "writing" or "idle".
        failure: Why it has stopped for good. Labelling goes on without it.
        model: Whether the model was "wanted", and then was "written" or "failed", with lines about that.
    """

    def __init__(self, cfg: Config, queues: Queues, write_model: Callable[[], list[str]]) -> None:
        self._cfg, self._queues, self._session, self._write_model = cfg, queues, queues.session, write_model
        self.activity, self.failure, self.embedded = "loading", "", 0
        self.review, self.history = Review(), ScoreHistory(self._session.ledger)
        self.clusters: list[list[int]] = []
        self.model: tuple[str, list[str]] = ("", [])
        self.refit_seconds = 0.0
        self._ready = np.zeros(len(self._session.images), dtype=bool)
        self._provenance: Provenance | None = None
        self._fitter: tuple[Shape, HeadFitter] | None = None
        self._embedding: Generator[None, None, None] | None = None
        self._reviewing: Generator[None, None, None] | None = None
        self._fitted_at = self._reviewed_at = (-1, 0)
        self._woken, self._is_stopping = threading.Event(), False
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        threading.Thread(target=self.inspect, daemon=True).start()
        self._thread.start()

    def stop(self) -> None:
        """Let it finish its turn, and store the features that it has."""
        self._is_stopping = True
        self.wake()
        self._thread.join(timeout=20)

    def wake(self) -> None:
        self._woken.set()

    def want_model(self) -> None:
        self.model = ("wanted", [])
        self.wake()

    def inspect(self) -> None:
        """Find the photos that belong together, which the score needs, and those that cannot be read."""
        catalogue = replace(self._session.catalogue, problems=Problems())
        try:
            opened, grouping, bad = inspect_images(catalogue)
        except RuntimeError:  # no thread can be started once the program is ending
            return
        for message in bad[: Problems.SHOWN]:
            warnings.warn(f"Left out {message}", Notice, stacklevel=1)
        readable = set(opened.images)
        is_readable = np.array([image in readable for image in catalogue.images])
        self._session.leave_out(np.flatnonzero(~is_readable).tolist())
        self._provenance = grouping.provenance.take((is_readable.cumsum() - 1).clip(min=0)) if readable else None
        self.wake()

    def load(self, encoders: LoadedEncoders | None = None) -> None:
        self._encoders = encoders or LoadedEncoders(self._cfg)
        self._features = np.zeros((len(self._ready), self._encoders.embedder.spans[-1].stop), dtype=np.float32)
        self._embedding = self._embed()

    def take_turn(self) -> bool:
        """Do a little of each thing that is due. Returns whether any was."""
        was_embedding = self._embedding is not None
        if self._embedding:
            self.activity, end = "embedding", time.monotonic() + max(1, 2 * self.refit_seconds)
            while self._embedding and time.monotonic() < end and not self._is_stopping:
                self._embedding = self._embedding if next(self._embedding, False) is None else None
        version, count = self._fitted_at
        has_grown = self.embedded > (count * _GROWTH if self._embedding else count)
        if is_stale := self._ready.any() and (has_grown or version != self._session.version):
            self.activity = "embedding" if self._embedding else "learning"
            self._refit()
        if not self._reviewing and self._provenance and self._reviewed_at != self._fitted_at:
            self._reviewed_at, self._reviewing = self._fitted_at, self._review(self._provenance)
        if was_reviewing := self._reviewing is not None:
            self.activity = "embedding" if self._embedding else "learning"
            self._reviewing = self._reviewing if next(self._reviewing, False) is None else None
        if self.model[0] == "wanted" and not self._embedding:
            self.activity = "writing"
            try:
                self.model = ("written", self._write_model())
            except (HierMatchError, OSError) as error:
                self.model = ("failed", [str(error)])
        return bool(was_embedding or is_stale or was_reviewing)

    def _run(self) -> None:
        try:
            self.load()
            while not self._is_stopping:
                self._woken.clear()
                if not self.take_turn():
                    self.activity = "idle"
                    self._woken.wait()
        except Exception as error:
            if not self._is_stopping:
                self.failure, self.activity = (
                    str(error) if isinstance(error, HierMatchError) else first_line(error),
                    "idle",
                )
                warnings.warn(f"The page goes on without a model: {self.failure}", Notice, stacklevel=1)
                if not isinstance(error, HierMatchError | OSError | MemoryError):
                    raise
        finally:
            if self._embedding:
                with suppress(RuntimeError):
                    self._embedding.close()

    def _embed(self) -> Generator[None, None, None]:
        """Each class's first labels come early, among random others. Files are hashed a growing chunk at a time."""
        session, start, size = self._session, 0, _FIRST_CHUNK
        labels = session.snapshot().labels
        turns = np.argsort(session.order)
        ranks = spread_evenly(labels, np.random.default_rng(0))[0] * len(np.unique(labels))
        order = np.lexsort((turns, np.where(labels > 0, ranks, turns), ~session.is_training))
        while len(rows := order[start : start + size]):
            features = np.zeros((len(rows), self._features.shape[1]), dtype=np.float32)
            with closing(self._encoders.embedder.fill([session.images[row] for row in rows], features)) as steps:
                for done, errors in steps:
                    self._features[rows[done]] = features[done]
                    self._ready[rows[np.setdiff1d(done, list(errors))]] = True
                    session.leave_out(rows[list(errors)].tolist())
                    self.embedded += len(done)
                    yield
            start, size = start + size, min(4 * size, _LARGEST_CHUNK)

    def _refit(self) -> None:
        start, snapshot = time.monotonic(), self._session.snapshot()
        if (labels := snapshot.shape.labels) and (not self._fitter or self._fitter[0] is not snapshot.shape):
            self._fitter = snapshot.shape, self._encoders.fitter_for(labels.hierarchy, snapshot.shape.descriptions)
            start = time.monotonic()
        ready = self._ready & self._session.is_training
        fitter = self._fitter[1].fixed(self.review.evidence) if labels and self._fitter else None
        if (ready & snapshot.usable).any():
            features = torch.from_numpy(self._features)
            self._queues.follow(advise(snapshot, features, ready, self._encoders.embedder.views, fitter))
        self._fitted_at, self.refit_seconds = (snapshot.version, self.embedded), time.monotonic() - start

    def _review(self, provenance: Provenance) -> Generator[None, None, None]:
        if (advice := self._queues.advice) is None:
            return
        snapshot, fitter, is_whole = advice.snapshot, self._fitter, self._embedding is None
        is_complete = snapshot.shape.complete[snapshot.labels]
        self.clusters = advice.clusters(snapshot.usable & ~is_complete, snapshot.usable & is_complete)
        if fitter and fitter[0] is snapshot.shape:
            val = np.flatnonzero(self._ready & ~self._session.is_training & (snapshot.labels > 0))
            self.review = yield from review(advice, fitter[1], provenance, val)
            if self.review.score and is_whole:
                self.history.add(self.review.score)
