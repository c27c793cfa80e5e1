import pytest
import torch

from hiermatch_mm.optim import muon
from hiermatch_mm.optim.muon import FilterMuon, orthogonalise


def by_singular_values(matrix):
    left, values, right = torch.linalg.svd(matrix / matrix.norm(), full_matrices=False)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values @ right


def test_the_iteration_acts_on_the_singular_values():
    torch.manual_seed(0)
    matrices = [1e-3 * torch.randn(8, 30), 50 * torch.randn(30, 8), torch.randn(1, 5)]
    expected = [by_singular_values(matrix) for matrix in matrices]
    torch.testing.assert_close(orthogonalise(matrices), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("decay", [0, 0.5, 1, 2, 100], ids=lambda power: f"singular values fall as k^-{power}")
@pytest.mark.parametrize("shape", [(32, 27), (128, 576)])
def test_bfloat16_keeps_the_direction_and_length(shape, decay):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.Generator().manual_seed(0)), False)
    matrix = left * torch.arange(1.0, len(right) + 1) ** -decay @ right
    expected = by_singular_values(matrix)
    assert (orthogonalise([matrix.bfloat16()])[0] - expected).norm() < 0.25 * expected.norm()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_no_gradient_gives_no_update(dtype):
    assert not orthogonalise([torch.zeros(4, 9, dtype=dtype)])[0].any()


def test_filters_take_muon_steps_and_other_weights_sgd_steps(monkeypatch):
    monkeypatch.setattr(muon, "has_bfloat16", lambda device_type: False)
    torch.manual_seed(0)
    filters, bias = torch.nn.Parameter(torch.randn(130, 2, 3, 3)), torch.nn.Parameter(torch.randn(3))
    twin, expected, velocity = torch.nn.Parameter(bias.clone()), filters.detach().flatten(1).clone(), 0
    settings = dict(lr=0.1, momentum=0.9, weight_decay=0.01)
    ours, plain = FilterMuon([filters, bias], filter_lr=2, **settings), torch.optim.SGD([twin], **settings)
    for _ in range(3):
        filters.grad, bias.grad = torch.randn_like(filters), torch.randn(3)
        twin.grad, gradient = bias.grad.clone(), filters.grad.flatten(1).clone()
        ours.step()
        plain.step()
        velocity = 0.6 * velocity + gradient
        update = torch.cat([by_singular_values(block) for block in (gradient + 0.6 * velocity).split(128)])
        expected = expected * 130**0.5 / expected.norm() - 0.2 * update
    torch.testing.assert_close(filters.detach().flatten(1), expected, atol=1e-4, rtol=0)
    assert torch.equal(bias, twin)
