"""What a model's classes become when some are renamed or merged."""

from collections import defaultdict
from collections.abc import Mapping

from hiermatch_mm.labels.names.spelling import fold
from hiermatch_mm.structures import Hierarchy


def heirs_of(hierarchy: Hierarchy, renames: Mapping[str, str]) -> dict[int, int]:
    """Map each finest class that is renamed, or lies under one that is, to the class that it has become."""
    paths = [tuple(map(fold, path)) for path in hierarchy.paths[-1]]
    by_path, by_name = {path: at for at, path in enumerate(paths)}, defaultdict(set)
    for at, path in enumerate(hierarchy.paths[-1]):
        for name in (path[-1], " ".join(path[-2:])):  # a species may be an epithet under its genus
            by_name[fold(name)].add(at)
    heirs = {}
    for at, path in enumerate(hierarchy.paths[-1]):
        new_name = renames.get(fold(" ".join(path[-2:]))) or renames.get(fold(path[-1]))
        named = by_name[fold(new_name)] if new_name else set()
        in_place = by_path.get(tuple(fold(renames.get(name, name)) for name in paths[at]), at)
        if (heir := named.copy().pop() if in_place == at and len(named) == 1 else in_place) != at:
            heirs[at] = heir
    return heirs
