import numpy as np
import pytest

from hiermatch_mm.datasets import ArrayImages, EvalSampler, HierarchicalSampler, ImageSet
from hiermatch_mm.structures import LabelTable
from tests.support.batches import partly_labelled
from tests.support.parts import tree


def test_the_papers_budget_gives_the_stated_rows_and_weights():
    data = partly_labelled(tree(20, 5), [35000, 2000, 8000])
    plan = HierarchicalSampler(data, 64, unlabelled_ratio=7).plan(0)
    depths = data.labels.depths[plan.indices]
    assert plan.groups == ((128, 448),)
    assert (depths[:64] == 2).all() and (depths[64:128] == 1).all() and (depths[128:] < 2).all()
    assert np.allclose(plan.weights[:64], [0.8 / 64, 1 / 64])
    assert np.allclose(plan.weights[64:128], [0.2 / 64, 0])
    assert np.allclose(plan.weights[128:, 1], 1 / 448)
    assert np.allclose(plan.weights[128:, 0], np.where(depths[128:] == 0, 37000 / (35000 * 448), 0))


@pytest.mark.parametrize("per_level", [False, True])
@pytest.mark.parametrize("per_depth", [[6, 2, 4, 3], [0, 2, 4, 3], [6, 0, 0, 3], [0, 0, 0, 3], [5, 1, 0, 0]])
def test_over_whole_passes_each_image_weighs_one_over_its_pool(per_depth, per_level):
    data = partly_labelled(tree(2, 2, 2), per_depth)
    sampler = HierarchicalSampler(data, 4, unlabelled_ratio=2, per_level=per_level, balance=0)
    totals = np.zeros((2, len(data), 3))
    steps = 1260  # a multiple of every pool's size
    for plan in map(sampler.plan, range(steps)):
        unsupervised = np.arange(len(plan.indices)) >= plan.num_labelled
        np.add.at(totals, (unsupervised.astype(int), plan.indices), plan.weights)
    for total, pool in zip(totals, (data.labels.values >= 0, data.labels.values < 0), strict=True):
        assert np.allclose(total / steps, pool / np.maximum(pool.sum(axis=0), 1))


def test_only_much_rarer_classes_are_drawn_more_often():
    classes = np.repeat([0, 1, 2, 3], [100, 26, 25, 1])
    data = ImageSet(ArrayImages(np.zeros((152, 1, 1, 1), np.uint8)), LabelTable.from_finest(tree(4), classes))
    assert np.bincount(classes[HierarchicalSampler(data, 186, balance=0.5).plan(0).indices]).tolist() == [
        100,
        26,
        50,
        10,
    ]


def test_a_plan_depends_on_seed_step_and_rank_alone():
    data = partly_labelled(tree(2, 3), [50, 30, 20])
    used = HierarchicalSampler(data, 8, seed=3)
    for step in (5, 10**9, 0, 5):
        fresh = HierarchicalSampler(data, 8, seed=3).plan(step)
        assert np.array_equal(used.plan(step).indices, fresh.indices) and used.plan(step).seed == fresh.seed
    assert not np.array_equal(used.plan(0).indices, HierarchicalSampler(data, 8, seed=4).plan(0).indices)


def test_unlabelled_rows_can_join_late():
    data = partly_labelled(tree(2, 3), [50, 30, 20])
    late, always = HierarchicalSampler(data, 4, unlabelled_from=0.5), HierarchicalSampler(data, 4)
    late.batches = range(1, 4)  # a resumed run of four steps
    assert [plan.groups for plan in late] == [((8, 0),), ((8, 4),), ((8, 4),)]
    assert np.array_equal(late.plan(1).indices, always.plan(1).indices[:8])


@pytest.mark.parametrize("per_level", [False, True])
def test_unlabelled_rows_grow_in_stages_and_keep_their_weights(per_level):
    data = partly_labelled(tree(2, 3), [50, 30, 20])
    settings = dict(batch_size=2, unlabelled_ratio=3, per_level=per_level)
    growing = HierarchicalSampler(data, unlabelled_from=0.25, unlabelled_stages=3, **settings)
    growing.batches = range(8)
    assert [{rows for _, rows in plan.groups} for plan in growing] == [{0}, {0}, {2}, {2}, {4}, {4}, {6}, {6}]
    part, whole = growing.plan(2), HierarchicalSampler(data, **settings).plan(2)
    kept = [0, 1, 2, 3, 4, 5, 10, 11] if per_level else [0, 1, 2, 3, 4, 5]
    assert np.array_equal(part.indices, whole.indices[kept]) and np.array_equal(part.weights, whole.weights[kept])


def test_two_ranks_share_out_the_batch_of_one():
    data = partly_labelled(tree(2, 3), [50, 30, 20])
    ranks = [HierarchicalSampler(data, 4, rank=rank, world_size=2).plan(7) for rank in (0, 1)]
    joined = np.hstack([plan.indices.reshape(3, 4) for plan in ranks]).ravel()
    assert np.array_equal(joined, HierarchicalSampler(data, 8).plan(7).indices)
    assert ranks[0].seed != ranks[1].seed


@pytest.mark.parametrize("world_size", [1, 3, 8])
def test_evaluation_sees_each_image_once(world_size):
    data = partly_labelled(tree(2), [0, 23])
    plans = [plan for rank in range(world_size) for plan in EvalSampler(data, 5, rank, world_size)]
    assert sorted(np.concatenate([plan.indices for plan in plans])) == list(range(23))
