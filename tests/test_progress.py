import threading
import time

import pytest

from hiermatch_mm.progress import prefetched


@pytest.mark.parametrize("overlap", [False, True])
@pytest.mark.parametrize("count", [0, 1, 2, 19])
def test_items_arrive_in_order_and_are_drawn_only_a_little_ahead(count, overlap):
    drawn = []
    items = (drawn.append(item) or item for item in range(count))
    found = [(*pair, len(drawn) - pair[0] <= 9) for pair in prefetched(str, items, overlap)]
    assert found == [(item, str(item), True) for item in range(count)]


def test_without_overlap_nothing_loads_while_the_caller_works():
    loading = set()

    def load(item):
        loading.add(threading.get_ident())
        time.sleep(0.002 * (item % 4))
        loading.remove(threading.get_ident())

    assert not any(loading for _ in prefetched(load, range(19), overlap=False))
