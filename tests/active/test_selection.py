import pytest
import torch

from hiermatch_mm.active.selection import choose_varied, need_for_label


def test_suggestions_cover_the_regions_without_labels():
    regions = torch.arange(6).repeat_interleave(30)
    noise = torch.randn(180, 6, generator=torch.Generator().manual_seed(0))
    features = torch.nn.functional.normalize(torch.eye(6)[regions] + 0.02 * noise)
    need = torch.where(regions == 5, 0.0, 1.0)
    assert sorted(regions[choose_varied(features, need, torch.eye(6)[:2], 3)].tolist()) == [2, 3, 4]
    assert len(set(choose_varied(features[:1].repeat(9, 1), need[:9], features[:0], 5))) == 5


@pytest.mark.parametrize("seed", range(3))
def test_each_suggestion_adds_the_most_cover(seed):
    torch.manual_seed(seed)
    points, need = torch.nn.functional.normalize(torch.randn(64, 5)), torch.rand(60)
    similarity = ((points[:60] @ points.T - 1) / 0.15).exp().fill_diagonal_(0)
    similarity.diagonal().copy_(similarity[:, :60].amax(dim=1))
    chosen = [60, 61, 62, 63]
    for _ in range(12):
        chosen.append(max(range(60), key=lambda row: similarity[:, [*chosen, row]].amax(dim=1) @ need))
    found = [*chosen[:4], *choose_varied(points[:60], need, points[60:], 12)]
    for count in range(5, 17):  # two images that are each other's nearest may tie
        ours, naive = (float(similarity[:, rows[:count]].amax(dim=1) @ need) for rows in (found, chosen))
        assert ours == pytest.approx(naive, rel=1e-4)


def test_need_comes_from_a_close_rival_and_from_classes_without_labels():
    probs = torch.tensor([[1, 0, 0], [0.5, 0.5, 0], [0.82, 0.18, 0], [0, 0, 1]])
    assert need_for_label(probs, torch.tensor([0.0, 0, 1])).tolist() == pytest.approx([0, 1, 0.36, 1])
    assert need_for_label(torch.ones(1, 1), torch.zeros(1)).tolist() == [0]
