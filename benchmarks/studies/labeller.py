"""A labeller who is never wrong, and the ways in which one can work. It makes the page's own calls."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hiermatch_mm.web.calls import Confirmation, Decision, GridCall, PhotoCall, SearchCall
from hiermatch_mm.web.page import Page

_PHOTOS_BETWEEN_GRIDS, _GRIDS = 40, 8


class Labeller:
    """`truth` is each photo's node. Each method makes one decision, and adds its keys and clicks to `actions`."""

    def __init__(self, page: Page, truth: Sequence[int]) -> None:
        self.calls, self.session, self.truth, self.actions = page.calls, page.session, truth, 0

    def one_photo(self, row: int | None = None, is_helped: bool = True) -> bool:
        """Label the queue's next photo, or a given one. Returns whether there was any."""
        view = self.calls.photo(PhotoCall(tab="", photo=row, picked="random"))
        if not (photo := view["photo"]):
            return False
        node = self.truth[photo["id"]]
        if not (is_helped and _has(view["candidates"], node)):
            self.actions += self._letters_to_find(node, photo["id"] if is_helped else None)
        self.actions += 1
        self.calls.decide(Decision(tab="", kind="label", photo=photo, picked=view["picked"], node=node))
        return True

    def grid(self) -> None:
        """Untick the wrong photos, or untick all and tick the right ones, and confirm."""
        view = self.calls.grid(GridCall(tab="", depth=len(self.session.tree.levels)))
        if view["tiles"]:
            node = view["class"]["id"]
            right, wrong = (
                [tile for tile in view["tiles"] if (self.truth[tile["id"]] == node) == is_right]
                for is_right in (True, False)
            )
            self.actions += min(len(wrong), 1 + len(right)) + 1
            self.calls.confirm(Confirmation(tab="", node=node, ticked=right, unticked=wrong))

    def _letters_to_find(self, node: int, row: int | None) -> int:
        name = self.session.tree.paths[node][-1]
        found = (self.calls.search(SearchCall(tab="", text=name[:typed], photo=row)) for typed in range(1, len(name)))
        return next((typed for typed, view in enumerate(found, start=1) if _has(view["classes"], node)), len(name))


def _has(classes: Sequence[dict[str, Any]], node: int) -> bool:
    return any(view["id"] == node for view in classes)


def _queue(labeller: Labeller) -> Iterator[int]:
    while labeller.one_photo():
        yield labeller.actions


def _queue_and_grid(labeller: Labeller) -> Iterator[int]:
    for number, actions in enumerate(_queue(labeller), start=1):
        yield actions
        if number % _PHOTOS_BETWEEN_GRIDS == 0 and number > len(labeller.session.tree.shape().leaves):
            labeller.actions += 2  # to the grid and back
            for _ in range(_GRIDS):
                labeller.grid()
                yield labeller.actions


def _at_random(labeller: Labeller, is_helped: bool) -> Iterator[int]:
    for row in labeller.session.order.tolist():
        labeller.one_photo(row, is_helped)
        yield labeller.actions


STRATEGIES: dict[str, Callable[[Labeller], Iterator[int]]] = {
    "queue and grid": _queue_and_grid,
    "queue": _queue,
    "random, with suggestions": lambda labeller: _at_random(labeller, True),
    "random": lambda labeller: _at_random(labeller, False),
}
