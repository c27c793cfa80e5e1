"""Which columns of a table are the levels, and in what order. A column needs evidence, and doubt stops the reading."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from operator import itemgetter

from hiermatch_mm.errors import AmbiguousError, HierMatchError, did_you_mean, require
from hiermatch_mm.labels.names.ranks import BELOW_SPECIES, RANKS
from hiermatch_mm.labels.records import MAX_LEVELS
from hiermatch_mm.labels.tables.profile import COMMON_NAME_HEADINGS, Column
from hiermatch_mm.labels.tables.table import Table

_NUMBERED = tuple(f"level{number}" for number in range(MAX_LEVELS + 1))  # what unnamed levels are called
OUTSIDE_THE_RANKS = {"blank", "empty", "human", "person", "vehicle"}
_FEW = 20


def named_columns(table: Table, names: Sequence[str]) -> list[int]:
    columns = []
    for name in names:
        if (column := table.find(name)) is None:
            raise HierMatchError(f"{table.path} has no column '{name}'. {did_you_mean(name, table.header)}")
        columns.append(column)
    return columns


def choose_levels(table: Table, columns: Sequence[Column]) -> list[Column]:
    """Return those that are levels, coarse to fine."""
    if len(numbered := _headed(table, columns, _NUMBERED)) > 1:
        return numbered
    columns = [column for column in columns if column.is_rank or not column.is_empty]
    if table.find("species") is not None:
        columns = [column for column in columns if column.key not in BELOW_SPECIES]
    require(columns, f"{table.path} has no column with labels in it.")
    if len(columns) == 1:
        return columns
    ranks, candidates = _headed(table, columns, RANKS), [column for column in columns if column.may_be_level]
    candidates = [column for column in candidates if not (table.has_images and _is_serial(column))]
    candidates += [column for column in columns if candidates and _tells_classes_apart(table, column, candidates)]
    revised = [column for column in candidates if column.sounds_revised and column.names_classes]
    revised = revised if any(column.names_classes for column in candidates if column not in revised) else []
    candidates = [column for column in candidates if column not in revised]
    others = [column for column in candidates if column not in ranks]
    # "class", and any one rank, are everyday words too: the other columns may be levels beside them.
    if len(ranks) > 1 and not all(column.key.endswith("class") for column in ranks) and not _are_a_shops(ranks):
        levels = _around_ranks(table, ranks, others)
    else:
        levels = _by_nesting(table, candidates, columns)
    require_no_label_lost(table, levels, [*candidates, *revised])
    for rival in (column for column in (*candidates, *revised) if column not in levels and column.names_classes):
        if table.has_images and rival.key not in COMMON_NAME_HEADINGS and rival.disagrees_with(levels[-1]):
            cause = f"{rival.heading} and {levels[-1].heading} give some photos different classes"
            raise _doubt(table, cause, [levels, [*levels[:-1], rival]])
    return levels


def _tells_classes_apart(table: Table, column: Column, others: Sequence[Column]) -> bool:
    """A key may be all that does, in a list of classes. In a table of images, only a code that repeats may."""
    if column in others or not column.key or column.is_about_the_photo or not column.is_key:
        return False
    if table.has_images and not ("code" in column.key and column.repeats):
        return False
    return all(column.divides(other) for other in others)


def _are_a_shops(ranks: Sequence[Column]) -> bool:
    """Retailers put the family above the class."""
    by_key = {rank.key: rank for rank in ranks}
    return {"class", "family"} <= by_key.keys() and by_key["class"].divides(by_key["family"])


def require_no_label_lost(table: Table, levels: Sequence[Column], columns: Sequence[Column]) -> None:
    for column in columns:
        if column not in levels and column.may_be_level and (own := _labels_of_its_own(column, levels)):
            is_above = levels[0].nests_in(column) and column.key not in COMMON_NAME_HEADINGS
            cause = (
                f"{own.total():,} rows have a value under {column.heading}, such as '{_typed(column, min(own))}', "
                f"and none under {_joined(levels)}. Those may be labels"
            )
            raise _doubt(table, cause, [[column, *levels] if is_above else [column], levels])


def require_no_class_merged(table: Table, levels: Sequence[Column], columns: Sequence[Column]) -> None:
    finest = next((level for level in reversed(levels) if level.counts), levels[-1])
    finer = [column for column in columns if column not in levels and column.divides(finest)]
    if finest.key == "species" or finest.is_headed_as_latin:  # a checklist's subspecies and synonyms are left out
        finer = [column for column in finer if table.has_images and column.key not in COMMON_NAME_HEADINGS]
        finer = [column for column in finer if column.repeats and len(column.counts) > 1.25 * len(finest.counts)]
    elif table.has_images:
        finer = [column for column in finer if column.repeats or column.names_classes]
    else:  # a class may be listed twice, with two common names
        finer = [column for column in finer if len(column.counts) > len(finest.counts)]
    if finer:
        cause = f"{finer[0].heading} has {len(finer[0].counts):,} values, and {finest.heading} would merge them"
        readings = [*([*levels, column] for column in finer), levels]
        raise _doubt(table, f"{cause} into {len(finest.counts):,} classes", readings)


def is_upper_level(column: Column, others: Sequence[Column]) -> bool:
    """Whether it is the only column with labels, or holds whole classes of all the others that it is not under."""
    others = [other for other in others if not other.is_empty]
    if not others:
        return not column.is_empty
    if len(others) >= MAX_LEVELS or not all(other.may_be_level for other in others):
        return False
    if not 1 < len(column.counts) < max(len(other.counts) for other in others):
        return False
    order = _as_tree([column, *others])
    return bool(order and order[-1] is not column)


def _around_ranks(table: Table, ranks: list[Column], others: list[Column]) -> list[Column]:
    """Scientific names are the finest level if no column has the species. Blanks and the like may be a top level."""
    levels = [rank for rank in ranks if rank.key != "species" or rank.counts]
    if levels[-1].key != "species":
        finest = next((level for level in reversed(levels) if level.counts), levels[-1])
        latin = [column for column in others if column.is_headed_as_latin]
        latin = latin or [column for column in others if column.nests_in(finest) and column.is_latin]
        levels = [*levels, *latin] if len(latin) == 1 else ranks
    require_no_class_merged(table, levels, others)
    filled = [level for level in levels if level.counts]
    tops = [
        column
        for column in others
        if filled
        and column not in levels
        and column.key not in COMMON_NAME_HEADINGS
        and filled[0].clashes(column) == 0
        and OUTSIDE_THE_RANKS & _labels_of_its_own(column, levels).keys()
    ]
    return [*tops, *levels] if len(tops) == 1 else levels


def _by_nesting(table: Table, candidates: list[Column], columns: Sequence[Column]) -> list[Column]:
    unsure = "cannot tell which of these columns are the levels: " + ", ".join(
        column.heading or "(no heading)" for column in columns
    )
    if not 0 < len(candidates) <= MAX_LEVELS:
        raise _doubt(table, unsure, [[column] for column in candidates or columns])
    everything = candidates
    candidates = [column for column in candidates if not any(_yields_to(column, other) for other in candidates)]
    named = [column for column in candidates if column.is_named]
    if named:  # then a column that has nothing to do with it is no rival
        last = max(named, key=lambda column: len(column.counts))
        is_open = last.is_rank and last.key != "species"
        candidates = [
            column
            for column in candidates
            if column in named
            or (is_open and column.divides(last) and (column.names_classes or column.is_latin))
            or (not column.divides(last) and last.nests_in(column) and _may_lie_above(column, last))
        ]
    if (levels := _as_tree(candidates)) is None:
        raise _doubt(table, unsure, _branches(candidates))
    require_no_class_merged(table, levels, everything)
    finest, rivals = levels[-1], [column for column in columns if column.is_about_the_photo]
    rivals = [column for column in rivals if len(column.counts) > 1] if len(levels) == 1 else []
    if rivals and not finest.names_classes:
        raise _doubt(table, unsure, [levels, *([column] for column in rivals)])
    is_sparse = 2 * finest.counts.total() < levels[0].counts.total() and not finest.names_classes
    is_vacuous = len(levels) > 1 and not finest.repeats and (is_sparse or len(finest.counts) > _FEW)
    if table.has_images and is_vacuous and not (finest.is_named or finest.is_latin):
        cause = f"{finest.heading} hardly repeats a value, so it may hold classes, or titles or remarks"
        raise _doubt(table, cause, [levels, levels[:-1]])
    return levels


def _as_tree(columns: Sequence[Column]) -> list[Column] | None:
    """Return the columns from the top, if each nests in all above it and no two could change places."""
    below = dict.fromkeys(columns, 0)
    for pair in combinations(columns, 2):
        upper, lower = sorted(pair, key=lambda column: _height(column, pair))
        if _height(upper, pair) == _height(lower, pair) or not (lower.nests_in(upper) and _may_lie_above(upper, lower)):
            return None
        below[upper] += 1
    return sorted(columns, key=lambda column: -below[column]) if len(set(below.values())) == len(columns) else None


def _may_lie_above(upper: Column, lower: Column) -> bool:
    """A level is filled where the finer ones are, unless its heading says that it is one."""
    return upper.names_classes or 2 * upper.counts.total() >= lower.counts.total()


def _height(column: Column, pair: tuple[Column, Column]) -> tuple[float, ...]:
    """The upper of two has the other's names under its own. Failing that it has the higher rank, or more labels."""
    other = pair[column is pair[0]]
    rank = RANKS.index(column.key) if column.is_rank and other.is_rank else 0
    by_heading = column.key == "species", not column.sounds_coarse
    return other.clashes(column), rank, -column.counts.total(), len(column.counts), *by_heading


def _yields_to(column: Column, other: Column) -> bool:
    """Whether the two are names for the same classes, and the other has the better claim."""

    def claim(one: Column) -> tuple[bool, ...]:
        is_common = one.key in COMMON_NAME_HEADINGS
        return one.is_rank or one.is_label, one.is_headed_as_latin, not is_common, not one.is_coded

    is_as_full = sorted(column.counts.values()) == sorted(other.counts.values()) and not column.sounds_coarse
    if is_as_full or column.key in COMMON_NAME_HEADINGS:
        return claim(column) < claim(other) and column.clashes(other) == other.clashes(column) == 0
    return False


def _is_serial(column: Column) -> bool:
    return not column.names_classes and len(column.counts) > _FEW and not column.repeats and column.is_coded


def _labels_of_its_own(column: Column, levels: Sequence[Column]) -> Counter[str]:
    """Return its names in the rows that have no label, if they look like classes."""
    found, unlabelled = Counter[str](), column.rows
    for level in levels:
        unlabelled = [row for row in unlabelled if not level.keys[row[level.at]]]
    found.update(map(column.keys.__getitem__, map(itemgetter(column.at), unlabelled)))
    del found[""]
    only_there = {name for name, count in found.items() if count == column.counts[name]}
    if only_there & OUTSIDE_THE_RANKS or (only_there and column.names_classes):
        return found
    filled = [level for level in levels if level.counts]
    may_nest = found and filled and len(column.counts) > 1 and column.repeats
    return found if may_nest and 0 in (filled[0].clashes(column), column.clashes(filled[-1])) else Counter()


def _branches(columns: Sequence[Column]) -> list[list[Column]]:
    """Return the longest tree that ends in each column."""
    trees: list[list[Column]] = []
    for column in sorted(columns, key=lambda column: (not column.names_classes, -len(column.counts))):
        tree = [column]
        for other in sorted(columns, key=lambda other: not other.names_classes):
            if other is not column and (longer := _as_tree([other, *tree])) and longer[-1] is column:
                tree = longer
        headed = [level for level in tree if level.names_classes]
        trees += [headed] * (headed[-1:] == [column] and headed != tree and headed not in trees)
        trees += [tree] * (not any(set(tree) <= set(earlier) for earlier in trees))
    return trees


def _headed(table: Table, columns: Sequence[Column], headings: Sequence[str]) -> list[Column]:
    by_place = {column.at: column for column in columns}
    return [by_place[at] for at in map(table.find, headings) if at in by_place]


def _doubt(table: Table, cause: str, readings: Sequence[Sequence[Column]]) -> AmbiguousError:
    flags = {
        f"As {_joined(levels)}": ["--levels", ",".join(column.heading for column in levels)]
        for levels in readings[:5]
        if all(column.heading for column in levels)
    }
    return AmbiguousError(f"{table.path}: {cause}. Name the levels, coarse to fine, with --levels.", flags)


def _joined(levels: Sequence[Column]) -> str:
    return " > ".join(level.heading for level in levels)


def _typed(column: Column, name: str) -> str:
    return min(cell for cell, key in column.keys.items() if key == name).strip()
