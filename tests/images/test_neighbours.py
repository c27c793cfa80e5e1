import numpy as np
import pytest

from hiermatch_mm.images.neighbours import nearest


def cosines_of(values):
    units = values / np.linalg.norm(values, axis=1, keepdims=True)
    return units @ units.T


def test_a_few_images_are_searched_exactly():
    values = np.random.default_rng(0).normal(size=(300, 20)).astype(np.float32)
    assert np.array_equal(nearest(values, np.copy, 3)[1], np.argsort(-cosines_of(values))[:, 1:4])


def test_missing_neighbours_are_padded():
    cosines, rows = nearest(np.array([[1.0, 0], [3, 4]]), np.copy, 2)
    assert rows.tolist() == [[1, -1], [0, -1]]
    assert cosines == pytest.approx(np.array([[0.6, -1], [0.6, -1]]), abs=1e-5)


@pytest.mark.parametrize("crowd", ["none", "blank", "equal", "close"])
def test_among_many_images_copies_are_found_with_their_true_cosines_and_alike_each_time(crowd):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6000, 100)).astype(np.float32) / np.arange(1, 101, dtype=np.float32) ** 0.7
    values[-300:] = values[:300] + 0.01 * rng.normal(size=(300, 100))
    values[300:3300] = {
        "none": values[300:3300],
        "blank": 0,
        "equal": values[300],
        "close": values[300] + 0.03 * values[300:3300],
    }[crowd]
    cosines, rows = nearest(values, np.copy, 3)
    assert np.mean(rows[-300:, 0] == np.arange(300)) > 0.95
    for row in range(0, 300, 10):
        assert cosines[row] == pytest.approx(cosines_of(values[[row, *rows[row]]])[0, 1:], abs=0.01)
    assert (rows != np.arange(6000)[:, None]).all()
    assert np.array_equal(nearest(values, np.copy, 3)[1], rows)


def test_many_blank_images_have_no_neighbours():
    assert (nearest(np.zeros((5000, 8), np.float32), np.copy, 2)[1] == -1).all()
