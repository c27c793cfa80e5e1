"""The calls that the page makes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from pydantic import BaseModel

from hiermatch_mm.errors import require
from hiermatch_mm.web.queues import Tab
from hiermatch_mm.web.screens import Screens, View
from hiermatch_mm.web.tree import ROOT


class Shown(BaseModel):
    """A photo, as it was when the page got it."""

    id: int
    stamp: int


class Call(BaseModel):
    tab: str
    branch: int = ROOT


class Choice(Call):
    """A class of the tree, or the names of a new one."""

    node: int | None = None
    names: list[str] = []


class PhotoCall(Call):
    photo: int | None = None
    picked: Literal["random", "hard", ""] = ""


class GridCall(Call):
    node: int | None = None
    depth: int = 1
    after: int | None = None
    photos: list[int] = []


class SearchCall(Call):
    text: str
    photo: int | None = None


class Decision(Choice):
    kind: Literal["label", "skip", "unusable"]
    photo: Shown
    picked: Literal["random", "hard", ""]


class Confirmation(Choice):
    ticked: list[Shown]
    unticked: list[Shown]


class Undo(Call):
    action: int


class Calls:
    """Checks what the page asks for. A decision is on the disk before its call returns."""

    def __init__(self, screens: Screens, describe_model: Callable[[], View]) -> None:
        self._screens, self._session, self._describe_model = screens, screens.session, describe_model

    def status(self, call: Call) -> View:
        with self._tab(call) as tab:
            return self._screens.status() | {"branch": self._screens.class_view(tab.branch)}

    def photo(self, call: PhotoCall) -> View:
        with self._tab(call) as tab:
            if call.photo is None:
                return self._screens.next_photo(tab)
            tab.held = {self._row(call.photo): call.picked} | tab.held if call.picked else tab.held
            return self._screens.photo(self._row(call.photo), call.picked)

    def grid(self, call: GridCall) -> View:
        with self._tab(call) as tab:
            node = self._node(call.node) if call.node else None
            if not call.photos:
                return self._screens.grid(tab, node, max(call.depth, 1), call.after)
            tab.in_grid = list(map(self._row, call.photos))
            return self._screens.tiles(tab.in_grid) | {"class": node and self._screens.class_view(node)}

    def review(self, call: Call) -> View:
        with self._tab(call) as tab:
            return self._screens.review(tab)

    def progress(self, call: Call) -> View:
        with self._tab(call):
            return self._screens.progress() | {"folder": self._describe_model()}

    def search(self, call: SearchCall) -> View:
        with self._tab(call):
            return {"classes": self._screens.search(call.text[:500], call.photo and self._row(call.photo))}

    def decide(self, call: Decision) -> View:
        with self._tab(call, changes=True) as tab:
            session, row = self._session, self._row(call.photo.id)
            node = self._chosen(call) if call.kind == "label" else None
            if call.kind != "skip" and self._clashes(call.photo, node):
                return {"clashes": [row]}
            if node is not None:
                return {"action": session.label(row, node, call.picked, tab.branch), "clashes": []}
            return {
                "action": session.skip(row, tab.branch) if call.kind == "skip" else session.discard(row),
                "clashes": [],
            }

    def confirm(self, call: Confirmation) -> View:
        with self._tab(call, changes=True):
            node = self._chosen(call)
            clashes = [photo.id for photo in call.ticked if self._clashes(photo, node, may_be_coarser=True)]
            ticked = [photo.id for photo in call.ticked if photo.id not in clashes]
            unticked = [self._row(photo.id) for photo in call.unticked]
            return {"action": self._session.confirm(ticked, unticked, node), "clashes": clashes, "node": node}

    def undo(self, call: Undo) -> View:
        with self._tab(call, changes=True):
            return {"kept": self._session.undo(call.action)}

    def again(self, call: Call) -> View:
        with self._tab(call, changes=True) as tab:
            return {"action": self._session.ask_again(tab.branch)}

    def model(self, call: Call) -> View:
        require(not self._screens.learner.failure, self._screens.learner.failure)
        self._screens.learner.want_model()
        return {}

    @contextmanager
    def _tab(self, call: Call, changes: bool = False) -> Iterator[Tab]:
        with self._session.lock:
            is_there = 0 <= call.branch < len(live := self._session.tree.shape().live) and live[call.branch]
            yield self._screens.queues.tab(call.tab, call.branch if is_there else ROOT)
        if changes:
            self._screens.learner.wake()

    def _clashes(self, shown: Shown, node: int | None, may_be_coarser: bool = False) -> bool:
        """Whether this would overturn what another tab has decided since the photo was shown."""
        session, row = self._session, self._row(shown.id)
        if session.stamps[row] == shown.stamp:
            return False
        now = int(session.labels[row])
        agrees = node is not None and (
            session.tree.refines(node, now) or (may_be_coarser and session.tree.refines(now, node))
        )
        return not (session.usable[row] and (agrees or now == ROOT))

    def _chosen(self, call: Choice) -> int:
        node = self._session.tree.add(call.names) if call.node is None else self._node(call.node)
        require(not self._session.tree.is_placeholder(node), "A placeholder cannot be a label.")
        return node

    def _node(self, node: int) -> int:
        require(ROOT < node < len(self._session.tree.paths), "There is no such class.")
        return node

    def _row(self, row: int) -> int:
        require(0 <= row < len(self._session.images) and self._session.is_training[row], "There is no such photo.")
        return row
