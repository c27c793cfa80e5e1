import numpy as np
import pytest
import torch

from hiermatch_mm.augment import CenterCrop, Cutout, RandAugment, RandomCrop, RandomFlip

IMAGE = np.random.default_rng(0).integers(100, size=(3, 8, 10), dtype=np.uint8)


def on_copies(transform, count=600):
    batch = torch.from_numpy(IMAGE).repeat(count, 1, 1, 1)
    result = transform(batch, np.random.default_rng(1)).numpy()
    assert (batch.numpy() == IMAGE).all(), "the input changed"
    return result


def test_crops_are_all_the_windows_of_the_reflected_image():
    padded = np.pad(IMAGE, ((0, 0), (2, 2), (2, 2)), mode="reflect")
    windows = {padded[:, top : top + 8, left : left + 10].tobytes() for top in range(5) for left in range(5)}
    assert {crop.tobytes() for crop in on_copies(RandomCrop(padding=2))} == windows


def test_centre_crop():
    assert np.array_equal(on_copies(CenterCrop(6))[0], IMAGE[:, 1:7, 2:8])


def test_about_half_are_flipped():
    result = on_copies(RandomFlip())
    flipped = (result == IMAGE[..., ::-1]).all(axis=(1, 2, 3))
    assert 0.43 < flipped.mean() < 0.57
    assert (result[~flipped] == IMAGE).all()


def test_cutout_is_a_grey_square_clipped_at_the_edges():
    expected = set()
    for row in range(8):
        for column in range(10):
            image = IMAGE.copy()
            image[:, max(row - 2, 0) : row + 2, max(column - 2, 0) : column + 2] = 127
            expected.add(image.tobytes())
    assert {image.tobytes() for image in on_copies(Cutout(0.5), 2000)} == expected


def test_each_of_two_operations_applies_half_the_time_with_its_own_strength():
    result = on_copies(RandAugment(ops=["brightness"]), 2000)
    untouched = (result == IMAGE).all(axis=(1, 2, 3))
    assert 0.21 < untouched.mean() < 0.29
    assert len({image.tobytes() for image in result}) > 1000


@pytest.mark.parametrize("transform", [RandomCrop(padding=2), RandomFlip(), Cutout(), RandAugment(), CenterCrop(4)])
def test_an_empty_batch(transform):
    assert len(on_copies(transform, 0)) == 0
