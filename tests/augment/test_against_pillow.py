import numpy as np
import pytest
import torch
from PIL import Image

from contenders.pillow_views import OPS as PILLOW
from hiermatch_mm.augment.rand_augment import OPS, apply_ops


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 28, 28), (3, 21, 40)])
def test_every_operation_in_one_mixed_batch(shape):
    assert set(PILLOW) == set(OPS)
    rng = np.random.default_rng(0)
    ops = rng.permutation(np.repeat(np.arange(len(OPS)), 12))
    strengths = rng.random(len(ops))
    low, span = rng.integers(128, size=(2, len(ops), shape[0], 1, 1))
    images = (low + span * rng.random((len(ops), *shape)) ** 2).astype(np.uint8)
    images[::9] = 77  # flat images are the edge case of autocontrast and equalize

    ours = torch.from_numpy(images.copy())
    apply_ops(ours, ops, strengths)

    for image, op, strength, found in zip(images, ops, strengths, ours.numpy(), strict=True):
        name = OPS[op]
        expected = PILLOW[name](Image.fromarray(image.transpose(1, 2, 0).squeeze()), strength)
        error = np.abs(np.atleast_3d(np.asarray(expected)).transpose(2, 0, 1).astype(int) - found)
        if name.startswith(("rotate", "shear")):  # Pillow's fixed-point positions can fall on the next pixel
            assert (error > 0).mean() < 0.005, name
        elif name == "colour":  # from 13.1 Pillow rounds a blend, and a grey value may be rounded the other way too
            assert error.max() <= 2 and (error > 1).mean() < 0.005
        else:
            assert error.max() <= (name in ("autocontrast", "brightness", "contrast", "sharpness")), name
