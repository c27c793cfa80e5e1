"""What each screen shows, as plain data."""

import os
from dataclasses import asdict
from typing import Any

import numpy as np

from hiermatch_mm.labels.decisions import RANDOM
from hiermatch_mm.web.learner import Learner
from hiermatch_mm.web.queues import Queues, Tab
from hiermatch_mm.web.search import search
from hiermatch_mm.web.session import NONE
from hiermatch_mm.web.tree import ROOT

CANDIDATES, TILES = 5, 24
_LISTED = 48
View = dict[str, Any]


class Screens:
    """Hold the session's lock to use it."""

    def __init__(self, queues: Queues, learner: Learner) -> None:
        self.queues, self.learner, self.session, self.tree = queues, learner, queues.session, queues.session.tree

    def status(self) -> View:
        session, learner = self.session, self.learner
        return {
            "activity": learner.activity,
            "failure": learner.failure,
            "embedded": learner.embedded,
            "photos": len(session.images),
            "decided": sum(mark.label != ROOT for mark in session.marks.values()),
            "levels": self.tree.levels,
            "mayDeepen": self.tree.may_deepen,
            "file": session.ledger.path.name,
        }

    def next_photo(self, tab: Tab) -> View:
        if not (rows := self.queues.deal(tab)):
            passed = self.session.incomplete(tab.branch) & self.queues.in_branch(tab.branch, self.queues.advice)
            return {"photo": None, "passed": int(passed.sum())}
        return self.photo(rows[0], tab.held[rows[0]]) | {"next": rows[1:]}

    def photo(self, row: int, picked: str) -> View:
        """`picked` is empty for a label under review, which is then the first candidate."""
        label = int(self.session.labels[row])
        chances = self._chances(row, label if picked else ROOT)
        shape = self.tree.shape()
        leaves = shape.leaves[shape.under(label if picked else ROOT)[shape.leaves]]
        if chances is not None:
            leaves = leaves[np.argsort(-chances[leaves], kind="stable")]
        nodes = leaves[:CANDIDATES].tolist() if chances is not None or len(leaves) <= CANDIDATES else []
        if not picked and label:
            rivals = [
                rival for doubted, _, rival, _ in self.learner.review.doubts if doubted == row and shape.live[rival]
            ]
            nodes = list(dict.fromkeys([label, *rivals, *nodes]))[:CANDIDATES]
            chances = None  # they are of a model that has learnt this label
        return {
            "photo": self._tile(row),
            "picked": picked,
            "why": self._why(row, picked, nodes, chances),
            "candidates": [self.class_view(node, chances, row) for node in nodes],
            "next": [],
        }

    def grid(self, tab: Tab, node: int | None, depth: int, after: int | None) -> View:
        """Show a class, or else the one at that depth with the fewest labels and some photos, that follows `after`."""
        session, advice, shape = self.session, self.queues.advice, self.tree.shape()
        tab.held, tab.in_grid = {}, []
        if advice is None or advice.classify is None:
            return {"class": None, "tiles": [], "hasModel": False}
        depth = len(self.tree.paths[node]) if node else max(depth, len(self.tree.paths[tab.branch]))
        rows = np.flatnonzero(session.incomplete() & advice.ready & ~self.queues.held_elsewhere(tab))
        lines = shape.lineages[advice.predictions[rows], : depth + 1]
        classes = lines[np.arange(len(rows)), (lines >= 0).sum(axis=1) - 1]
        labels, ruled_out = session.labels[rows, None], session.ruled_out[rows, None]
        is_news = (lines == labels).any(axis=1) & (classes != labels[:, 0])
        is_open = ~((lines == ruled_out) & (ruled_out != NONE)).any(axis=1) & (session.passed_in[rows] != tab.branch)
        kept = is_news & is_open & shape.live[classes] & (shape.under(tab.branch)[classes] | bool(node))
        rows, classes = rows[kept], classes[kept]
        sure = advice.confidence[rows, min(depth, advice.confidence.shape[1]) - 1]
        node = node or self._next_class(classes, sure, after)
        if node is None:
            return {"class": None, "tiles": [], "hasModel": True}
        tab.in_grid = rows[classes == node][np.argsort(-sure[classes == node], kind="stable")][:TILES].tolist()
        view = self.tiles(tab.in_grid)
        return view | {"class": self.class_view(node), "more": int((classes == node).sum()) - len(tab.in_grid)}

    def tiles(self, rows: list[int]) -> View:
        return {"class": None, "tiles": list(map(self._tile, rows)), "hasModel": True, "more": 0}

    def review(self, tab: Tab) -> View:
        session, under = self.session, self.tree.shape().under(tab.branch)
        doubts = [
            {"photo": self._tile(row), "rival": self.class_view(rival), "chance": chance}
            for row, label, rival, chance in self.learner.review.doubts
            if session.labels[row] == label and not session.reviewed[row] and (under[label] or under[rival])
        ]
        is_open = session.incomplete() & (session.passed_in != tab.branch) & (session.ruled_out == NONE)
        is_open &= self.queues.in_branch(tab.branch, self.queues.advice)
        clusters = ([row for row in rows if is_open[row]] for rows in self.learner.clusters)
        return {
            "doubts": doubts[:_LISTED],
            "doubted": len(doubts),
            "clusters": [list(map(self._tile, rows)) for rows in clusters if len(rows) > 2],
        }

    def progress(self) -> View:
        session, shape, review = self.session, self.tree.shape(), self.learner.review
        rows = session.usable & session.is_training
        levels = self.tree.levels
        counts = np.bincount(session.labels[rows], minlength=len(shape.lineages))
        depths = np.where(shape.complete, len(levels), (shape.lineages > 0).sum(axis=1))
        unseen = [node for node in shape.leaves.tolist() if not counts[node]]
        return {
            "levels": [{"name": name, "labels": int(counts[depths > at].sum())} for at, name in enumerate(levels)],
            "photos": int(rows.sum()),
            "unreadable": session.unreadable,
            "score": review.score and asdict(review.score),
            "noScore": review.no_score,
            "history": list(map(asdict, self.learner.history.scores)),
            "classes": len(shape.leaves),
            "unseen": [{"id": node, "path": self.tree.paths[node]} for node in sorted(unseen)[:300]],
            "unseenCount": len(unseen),
            "model": dict(zip(("state", "lines"), self.learner.model, strict=True)),
        }

    def search(self, text: str, row: int | None) -> list[View]:
        chances = None if row is None else self._chances(row, ROOT)
        return [self.class_view(node, chances, row) for node in search(self.tree, text, chances)]

    def class_view(self, node: int, chances: np.ndarray | None = None, shown: int | None = None) -> View:
        """A class with its ancestors, and an example other than the photo that is `shown`."""
        tree, session = self.tree, self.session
        examples = np.flatnonzero(tree.shape().under(node)[session.labels] & session.usable) if tree.uses[node] else ()
        path = [
            {
                "id": at,
                "name": tree.paths[at][-1],
                "level": tree.levels[level],
                "chance": None if chances is None else float(chances[at]),
                "isPlaceholder": tree.is_placeholder(at),
            }
            for level, at in enumerate(tree.lineages[node][1:])
        ]
        return {
            "id": node,
            "path": path,
            "commonName": tree.descriptions[node].common_name if node in tree.descriptions else "",
            "example": next((int(row) for row in examples if row != shown), None),
        }

    def _chances(self, row: int, label: int) -> np.ndarray | None:
        """Each node's probability. A class that is newer than the advice has none."""
        if (advice := self.queues.advice) is None or (known := advice.probabilities(row, label)) is None:
            return None
        chances = np.pad(known, (0, len(self.tree.paths) - len(known)))
        if (ruled_out := self.session.ruled_out[row]) != NONE:
            chances[self.tree.shape().under(ruled_out)] = 0
        return chances

    def _next_class(self, classes: np.ndarray, sure: np.ndarray, after: int | None) -> int | None:
        """The class with the most to confirm for each label that it has. So all classes get their turn."""
        gains = np.bincount(classes, sure**2).clip(max=TILES)
        nodes = [node for node in np.unique(classes).tolist() if not self.tree.is_placeholder(node)]
        nodes.sort(key=lambda node: -gains[node] / (self.tree.uses[node] + TILES))
        return nodes[(nodes.index(after) + 1) % len(nodes) if after in nodes else 0] if nodes else None

    def _tile(self, row: int) -> View:
        name = os.fsencode(os.path.basename(self.session.images[row])).decode(errors="replace")
        label = self.tree.paths[self.session.labels[row]]
        return {"id": row, "stamp": int(self.session.stamps[row]), "name": name, "label": label}

    def _why(self, row: int, picked: str, nodes: list[int], chances: np.ndarray | None) -> str:
        names = [self.tree.paths[node][-1] for node in nodes]
        if not picked:
            return "Keep its label, or correct it. The second class is the one that the model would give it."
        if picked == RANDOM:
            return "Picked at random, so that the score stays honest."
        if (ruled_out := self.session.ruled_out[row]) != NONE:
            return f"It was unticked in the grid of {self.tree.paths[ruled_out][-1]}."
        if chances is not None and nodes and self.tree.uses[nodes[0]]:
            if len(nodes) > 1 and chances[nodes[0]] - chances[nodes[1]] < 0.5:
                return f"The model is torn between {names[0]} and {names[1]}."
        elif chances is not None and nodes and chances[nodes[0]] > 0.5:
            return f"It may be the first photo of {names[0]}."
        return "It is typical of photos that are unlike the labelled ones."
