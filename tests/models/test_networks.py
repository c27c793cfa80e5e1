import math

import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.models import Classifier, SplitHead, ViewPreprocessor, WideResNet
from hiermatch_mm.models.backbones import ConvNet
from hiermatch_mm.structures import LabelTable
from tests.support.parts import tree


@pytest.mark.parametrize(
    ("features", "parts"), [(512, (256, 256)), (512, (170, 170, 172)), (2048, (682, 682, 684)), (512, (512,))]
)
def test_the_feature_split(features, parts):
    head = SplitHead(features, tree(*[2] * len(parts)))
    assert head.parts == parts
    assert [layer.in_features for layer in head.classifiers] == [sum(parts[level:]) for level in range(len(parts))]


@pytest.mark.parametrize(("level", "start", "end"), [(0, 0, 170), (1, 170, 340), (2, 340, 512)])
def test_a_level_reads_finer_features_but_trains_only_its_own(level, start, end):
    head = SplitHead(512, tree(2, 2, 3))
    features = torch.randn(5, 512, requires_grad=True)
    log_probs = head(features)[level]
    torch.testing.assert_close(log_probs, head.classifiers[level](features[:, start:]).log_softmax(dim=1))
    log_probs[:, 0].sum().backward()
    assert features.grad[:, start:end].ne(0).all()
    assert features.grad[:, :start].eq(0).all() and features.grad[:, end:].eq(0).all()


@pytest.mark.parametrize(("width", "millions"), [(2, 1.5), (8, 23.4)])
def test_wide_resnet_has_the_published_size(width, millions):
    network = WideResNet(28, width)
    head = 100 * (64 * width + 1)
    assert round((sum(weight.numel() for weight in network.parameters()) + head) / 1e6, 1) == millions
    assert network(torch.randn(2, 3, 32, 32)).shape == (2, 64 * width, 8, 8)


@pytest.mark.parametrize("amp", [False, True])
def test_gradients_survive_an_earlier_no_grad_pass_under_autocast(amp):
    network = Classifier(dict(type="ConvNet", channels=(4, 8)), dict(type="SplitHead"), tree(2, 2), (3, 8, 8), amp=amp)
    inputs = torch.randn(4, 3, 8, 8)
    with torch.autocast("cpu"):
        with torch.no_grad():
            network(inputs)
        levels = network(inputs)
    assert all(level.dtype == torch.float32 for level in levels)
    sum(level[:, 0].sum() for level in levels).backward()
    assert all(weight.grad is not None and weight.grad.any() for weight in network.parameters())


def test_rare_classes_are_lifted_in_evaluation_only():
    network = Classifier(dict(type=torch.nn.Identity), dict(type="MarginalHead"), tree(2), (4,), lift_rare=0.5)
    network.prepare(LabelTable.from_finest(tree(2), [0] * 4))  # shares of 0.9 and 0.1
    inputs = torch.randn(3, 4)
    plain, lifted = network(inputs)[0].exp(), network.eval()(inputs)[0].exp()
    torch.testing.assert_close(lifted[:, 1] / lifted[:, 0], 3 * plain[:, 1] / plain[:, 0])


def test_normalisation():
    images = torch.randint(256, (2, 3, 4, 4), dtype=torch.uint8)
    found = ViewPreprocessor(mean=(1, 2, 3), std=(4, 5, 6)).for_test(images)
    torch.testing.assert_close(found[:, 2], (images[:, 2].float() - 3) / 6)
    assert found.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_whitened_layer_is_a_plain_one_on_whitened_patches(channels):
    layer, images = ConvNet((4, 8), input_shape=(channels,), whiten=True)[0], torch.randn(2, channels, 6, 6)
    places = [(colour, y, x) for colour in range(channels) for y in range(3) for x in range(3)]
    covariance = [[(1 if a[0] == b[0] else 0.85) * 0.92 ** math.dist(a[1:], b[1:]) for b in places] for a in places]
    whitening = torch.tensor(np.linalg.inv(sqrtm(covariance + 0.01 * np.eye(len(places))))).float()
    expected = layer.weight.flatten(1) @ whitening @ torch.nn.functional.unfold(images, 3, padding=1)
    torch.testing.assert_close(layer(images).flatten(2), expected, atol=1e-4, rtol=1e-4)


def test_convnets_kernels():
    assert ConvNet((4, 5, 6), pools=1, kernels=(3, 2, 1))(torch.zeros(2, 3, 8, 8)).shape == (2, 6, 3, 3)
    with pytest.raises(HierMatchError, match="each of its 2 channels"):
        ConvNet((4, 5), kernels=(3,))
