"""The scores so far, which outlive a run in the cache."""

import json
import os
from dataclasses import astuple

from hiermatch_mm.cache import Cache
from hiermatch_mm.web.ledger import Ledger
from hiermatch_mm.web.review import Score

_STEP = 1.03  # how many times the labels of the point before


class ScoreHistory:
    def __init__(self, ledger: Ledger) -> None:
        self._key = os.fsencode(ledger.path)
        with Cache.open("scores-1") as cache:
            saved = cache.get(self._key) if ledger.rows else None
        self.scores = [Score(*score) for score in json.loads(saved or "[]")]

    def add(self, score: Score) -> None:
        """Drop the points of another level, those that were undone, and one that is too close to the last."""
        kept = [old for old in self.scores if old.level == score.level and old.labels < score.labels]
        if len(kept) > 1 and kept[-1].labels < _STEP * kept[-2].labels:
            kept.pop()
        self.scores = [*kept, score]
        with Cache.open("scores-1") as cache:
            cache.put([(self._key, json.dumps(list(map(astuple, self.scores))).encode())])
