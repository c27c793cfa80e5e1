import numpy as np
import pytest

from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.structures import Hierarchy, LabelTable
from tests.support.parts import tree

LEVELS = ("family", "genus", "species")
PATHS = [
    ("Felidae", "Panthera", "leo"),
    ("Felidae", "Panthera"),
    ("Felidae", "Lynx"),
    ("Suidae", "Phacochoerus", "africanus"),
    ("Bovidae", "Madoqua", "africanus"),
    ("Blank",),
]


@pytest.fixture
def animals():
    return Hierarchy.from_paths(LEVELS, PATHS)


def test_a_class_is_its_whole_path_and_short_branches_are_carried_down(animals):
    assert set(animals.paths[-1]) == {
        ("Felidae", "Panthera", "leo"),
        ("Felidae", "Lynx", "Lynx"),
        ("Suidae", "Phacochoerus", "africanus"),
        ("Bovidae", "Madoqua", "africanus"),
        ("Blank", "Blank", "Blank"),
    }
    assert animals.sizes == (4, 5, 5)


def test_the_order_of_paths_does_not_matter_and_dicts_round_trip(animals):
    assert Hierarchy.from_paths(LEVELS, PATHS[::-1]) == animals == Hierarchy.from_dict(animals.to_dict())


def test_lineages_spell_the_paths(animals):
    spelled = [tuple(animals.names[level][index] for level, index in enumerate(row)) for row in animals.lineages()]
    assert tuple(spelled) == animals.paths[-1]


def test_dropping_levels_keeps_namesakes_apart(animals):
    flat = animals.finest(1)
    assert flat.names[0] == (
        "Blank",
        "Lynx",
        "Bovidae > Madoqua > africanus",
        "Suidae > Phacochoerus > africanus",
        "leo",
    )
    assert animals.finest(3) == animals


def test_differences_are_named(animals):
    assert animals.difference(animals) is None
    assert "'Blank' is no longer" in animals.difference(Hierarchy.from_paths(LEVELS, PATHS[:-1]))
    assert "'Felidae > Panthera > onca' is new" in animals.difference(
        Hierarchy.from_paths(LEVELS, [*PATHS, ("Felidae", "Panthera", "onca")])
    )
    assert "now genus, species" in animals.difference(animals.finest(2))


@pytest.mark.parametrize("parents", [((-1,), (1,)), ((0,), (0,)), ((-1,), ())])
def test_a_broken_tree_is_refused(parents):
    with pytest.raises(HierMatchError):
        Hierarchy(("a", "b"), (("x",), ("y",)), parents)


def test_labels_reach_as_deep_as_they_are_known(animals):
    labels = LabelTable.from_paths(animals, [*PATHS, (), ("Felidae",)])
    # Panthera has one known species, but that does not make every Panthera a lion.
    assert labels.depths.tolist() == [3, 2, 3, 3, 3, 3, 0, 1]
    assert labels.as_given().depths.tolist() == [3, 2, 2, 3, 3, 1, 0, 1]


def test_ancestors_are_filled_in_and_checked():
    hierarchy = tree(2, 3)
    assert LabelTable(hierarchy, [[-1, 4], [0, -1], [-1, -1]]).values.tolist() == [[1, 4], [0, -1], [-1, -1]]
    with pytest.raises(HierMatchError, match="Image 1: 'c0101' does not belong to 'c00'"):
        LabelTable(hierarchy, [[0, 0], [0, 4]])
    with pytest.raises(HierMatchError, match="Image 0: level 'level1' has no class 6"):
        LabelTable(hierarchy, [[0, 6]])


@pytest.mark.parametrize("seed", range(5))
def test_pools_match_equation_1(seed):
    rng = np.random.default_rng(seed)
    hierarchy = tree(*rng.integers(1, 4, rng.integers(1, 6)))
    depths = rng.integers(hierarchy.depth + 1, size=60)
    labels = LabelTable.from_finest(hierarchy, rng.integers(hierarchy.sizes[-1], size=60)).truncate(depths)

    x = [{image for image, depth in enumerate(depths) if depth > level} for level in range(hierarchy.depth)]
    u = {image for image, depth in enumerate(depths) if depth == 0}
    for level in range(hierarchy.depth):
        assert set(labels.labelled(level)) == x[level]
        assert set(labels.unlabelled(level)) == (x[0] - x[level]) | u
