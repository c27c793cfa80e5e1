"""Our batched transforms against torchvision's, and other libraries' per-image transforms as views."""

import random

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as theirs

import hiermatch_mm
from hiermatch_mm.augment import ColorJitter, RandomGrayscale, RandomResizedCrop, colour
from hiermatch_mm.augment.per_image import build_pipeline
from tests.support.photos import quick_fit, write_animals
from tests.support.runs import assert_same_state, fault

IMAGES = torch.randint(256, (40, 3, 12, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def test_a_resized_crop_is_torchvisions():
    crop = RandomResizedCrop(20, scale=(0.3, 0.8))
    boxes = crop.boxes(40, 12, 16, np.random.default_rng(0))
    for image, found, ((left, top), (width, height)) in zip(
        IMAGES, crop(IMAGES, np.random.default_rng(0)), boxes, strict=True
    ):
        expected = theirs.resized_crop(
            image.float(), int(top), int(left), int(height), int(width), [20, 20], antialias=False
        )
        assert (found - expected).abs().max() <= 0.51 and left + width <= 16 and top + height <= 12
    areas = boxes[:, 1].prod(axis=1) / 192
    assert 0.25 < areas.min() < 0.4 and 0.7 < areas.max() < 0.9


def test_hue_is_torchvisions():
    turns = torch.linspace(-0.5, 0.5, 40)
    expected = torch.stack(
        [theirs.adjust_hue(image / 255, float(turn)) for image, turn in zip(IMAGES, turns, strict=True)]
    )
    assert (colour.hue(IMAGES, turns) - 255 * expected).abs().max() < 0.6


def test_jitter_draws_for_each_image():
    grey, rng = torch.full((400, 3, 2, 2), 100, dtype=torch.uint8), np.random.default_rng(0)
    found = ColorJitter(0.4, 0.4, 0.4, 0.1, prob=0.5)(grey, rng)[:, 0, 0, 0]
    assert 58 <= found.min() < 65 and 135 < found.max() <= 140 and 170 < (found == 100).sum() < 240
    assert ColorJitter(0.4, 0.4, 0.4, 0.1)(grey[:0], rng).shape == (0, 3, 2, 2)


def test_grey_images_are_torchvisions_and_the_others_stay():
    found = RandomGrayscale(0.5)(IMAGES, np.random.default_rng(0))
    stays = (found == IMAGES).flatten(1).all(dim=1)
    expected = theirs.rgb_to_grayscale(IMAGES[~stays].float(), 3)
    assert 10 < stays.sum() < 30 and (found[~stays] - expected).abs().max() < 0.6


def test_mmcv_gets_bgr_and_global_generators_are_left_alone():
    (to_grey,) = build_pipeline(
        [dict(type="mmcv.RandomGrayscale", prob=1.0, keep_channels=True, channel_weights=(0, 0, 1))]
    )
    before = random.getstate(), torch.get_rng_state()
    assert to_grey(IMAGES, np.random.default_rng(0)).equal(IMAGES[:, :1].expand(-1, 3, -1, -1))
    assert random.getstate() == before[0] and torch.get_rng_state().equal(before[1])


PIPELINES = {
    "data_preprocessor.weak": [
        dict(type="LoadImageFromFile"),
        dict(type="mmpretrain.RandomResizedCrop", scale=8, crop_ratio_range=(0.5, 1)),
        dict(type="mmcv.RandomFlip", prob=0.5),
        dict(type="PackInputs"),
    ],
    "data_preprocessor.strong": [
        dict(type="mmpretrain.RandAugment", policies="timm_increasing", num_policies=2, magnitude_level=9),
        dict(type="Cutout"),
        dict(type="torchvision/RandomApply", transforms=[dict(type="torchvision/ColorJitter", brightness=0.4)]),
        dict(type="torchvision.transforms.RandomErasing"),
    ],
}


def test_per_image_views_are_seeded_so_that_resuming_is_exact(run):
    run("whole", PIPELINES)
    with pytest.raises(KeyboardInterrupt):
        run("parts", PIPELINES | fault(6, "SIGINT"))
    run("parts", PIPELINES | {"resume": True})
    assert_same_state("whole/iter_12.pth", "parts/iter_12.pth")


@pytest.mark.filterwarnings("ignore:Answers are not calibrated")
def test_a_saved_model_keeps_a_per_image_test_pipeline(tmp_path):
    truth = write_animals(tmp_path)
    test = [dict(type="mmpretrain.ResizeEdge", scale=16), dict(type="mmcv.CenterCrop", crop_size=12)]
    quick_fit(steps=60, options={"data_preprocessor.test": test})
    assert {found.image: found.names for found in hiermatch_mm.Predictor("model").predict(truth)} == truth
