"""Which photo each tab is shown next."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from hiermatch_mm.labels.decisions import HARD, RANDOM
from hiermatch_mm.web.advice import Advice
from hiermatch_mm.web.session import Session
from hiermatch_mm.web.tree import ROOT

_RANDOM_EVERY, _LABELS_TO_SCORE, _HOLD_SECONDS = 5, 1.5, 600


@dataclass
class Tab:
    """`held` has the photos that it shows or will show next, with how each was picked. No other tab gets those."""

    branch: int = ROOT
    held: dict[int, str] = field(default_factory=dict)
    in_grid: list[int] = field(default_factory=list)
    dealt: int = 0
    seen_at: float = 0.0


class Queues:
    """Hold the session's lock to use it, except for `follow`."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.advice: Advice | None = None
        self._tabs: dict[str, Tab] = {}
        self._queues: dict[int, list[int]] = {}

    def tab(self, name: str, branch: int) -> Tab:
        now = time.monotonic()
        self._tabs = {key: tab for key, tab in self._tabs.items() if key == name or now - tab.seen_at < _HOLD_SECONDS}
        tab = self._tabs.setdefault(name, Tab(branch))
        tab.held, tab.branch, tab.seen_at = tab.held if branch == tab.branch else {}, branch, now
        return tab

    def follow(self, advice: Advice) -> None:
        """Reorder the queues by new advice. The photos that tabs hold stay where they are."""
        with self.session.lock:
            wanted = {
                branch: self._masks(advice, branch) for branch in {ROOT, *(t.branch for t in self._tabs.values())}
            }
        queues = {branch: advice.queue(*masks) for branch, masks in wanted.items()}
        with self.session.lock:
            self.advice, self._queues = advice, queues

    def deal(self, tab: Tab) -> list[int]:
        """Return the tab's photo and the one after it, as far as there are any."""
        waiting = self.session.waiting(tab.branch)
        tab.held, tab.in_grid = {row: picked for row, picked in tab.held.items() if waiting[row]}, []
        free = waiting & self.in_branch(tab.branch, self.advice)
        unheld = free & ~self.held_elsewhere(tab)
        free = unheld if tab.held or unheld.any() else free
        free[list(tab.held)] = False
        while len(tab.held) < 2 and free.any():
            tab.dealt += 1
            is_random = tab.dealt % _RANDOM_EVERY == 0 and self._can_be_scored()
            row = None if is_random else next((row for row in self._hardest(tab.branch, free) if free[row]), None)
            picked, row = (
                (RANDOM, self.session.order[free[self.session.order].argmax()]) if row is None else (HARD, row)
            )
            tab.held[int(row)], free[row] = picked, False
        return list(tab.held)[:2]

    def in_branch(self, branch: int, advice: Advice | None) -> np.ndarray:
        """Whether each photo is labelled as in the branch, or is taken for it and could be."""
        session, shape = self.session, self.session.tree.shape()
        under = shape.under(branch)
        if advice is None:
            return under[session.labels]
        could_be = np.isin(session.labels, shape.lineages[branch]) & (session.ruled_out != branch)
        return under[session.labels] | (under[advice.predictions] & could_be)

    def held_elsewhere(self, tab: Tab) -> np.ndarray:
        held = np.zeros(len(self.session.images), dtype=bool)
        held[[row for other in self._tabs.values() if other is not tab for row in (*other.held, *other.in_grid)]] = True
        return held

    def _can_be_scored(self) -> bool:
        """Until classes have a second label, none can be held out, and a random photo would only cost time."""
        shape = self.session.tree.shape()
        return bool(shape.complete[self.session.labels].sum() > _LABELS_TO_SCORE * len(shape.leaves))

    def _hardest(self, branch: int, free: np.ndarray) -> Iterable[int]:
        if (advice := self.advice) is None:
            return ()

        def anew() -> Iterator[int]:
            candidates, covered = self._masks(advice, branch)
            self._queues[branch] = advice.queue(candidates & free, covered)
            yield from self._queues[branch]

        return chain(self._queues.get(branch, ()), anew())

    def _masks(self, advice: Advice, branch: int) -> tuple[np.ndarray, np.ndarray]:
        session = self.session
        waiting = session.waiting(branch)
        waiting[[row for tab in self._tabs.values() for row in tab.held]] = False
        return waiting & self.in_branch(branch, advice), ~waiting & session.usable
