"""Builds the hierarchy that a set of records describes, and places each label in it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from hiermatch_mm.errors import require
from hiermatch_mm.labels.account import AS_TYPED, Outcome, changed, left_out
from hiermatch_mm.labels.lineage import LabelError, Lineages
from hiermatch_mm.labels.names.cleaning import Cleaner
from hiermatch_mm.labels.names.spelling import MAX_NAME_LENGTH, Speller, fold
from hiermatch_mm.labels.records import MAX_CLASSES, MAX_LEVELS, Cells, Problems, Records
from hiermatch_mm.structures import Hierarchy
from hiermatch_mm.structures.hierarchy import placeholder

_OUR_COLUMNS = ("image", "answer", "answer_level", "error", "ask_about", "candidates")
Labels = dict[Cells, Cells]
Placed = dict[Cells, tuple[Cells, Outcome | None]]
"""By a label as typed, its class path and its outcome. An empty label has no outcome."""


def build_tree(
    sources: Sequence[Records],
    levels: Sequence[str] | None,
    given: Hierarchy | None,
    closed: bool,
    speller: Speller,
    problems: Problems,
    renames: Mapping[str, str],
    may_lack_classes: bool = False,
) -> tuple[Hierarchy, list[Placed]]:
    """Return the tree, and what became of each source's labels that have no error."""
    uses = list(map(_count_labels, sources))
    if levels and any(source.column_of_paths for source in sources):
        levels = None
    names = given.levels if given else next((source.levels for source in sources if source.levels), levels)
    keep = None if given else _used_levels(sources, uses, names, speller, problems, may_grow=may_lack_classes)
    if names and keep:
        names = [names[level] for level in keep]

    labels = [_at_levels(source, counts, names, keep) for source, counts in zip(sources, uses, strict=True)]
    outcomes = _read_names(sources, labels, uses, names or (), given, speller, renames, problems)
    depth = max((len(label) for part in labels for label in part.values()), default=0)
    where = ", ".join(str(source.path) for source in sources)
    if not (depth or given):
        problems.raise_errors()
        if may_lack_classes:
            names = names or ["level1"]
            empty: list[Placed] = [{cells: ((), outcome) for cells, outcome in part.items()} for part in outcomes]
            return Hierarchy.from_paths(names, [[placeholder(names[0])]]), empty
    require(depth or given, f"{where}: no image has a label. To start without any, list the classes in --taxonomy.")
    names = list(names or (f"level{level + 1}" for level in range(depth)))
    require(len(names) <= MAX_LEVELS, f"{where} has {len(names)} levels, over the limit of {MAX_LEVELS}.")
    for name in names:
        require(name not in _OUR_COLUMNS, f"{where}: a level cannot be named '{name}', which our own tables use.")

    found = _look_up(
        sources, labels, Lineages(names, speller, given, closed), names, given is not None, closed, problems
    )
    placed: list[Placed] = []
    for source, (at, results) in zip(sources, sorted(found.items()), strict=True):
        placed.append(
            {cells: (path, outcomes[at][cells]) for cells, path in results.items() if isinstance(path, tuple)}
        )
        if len(placed[-1]) < len(results):
            problems.errors += [
                f"{source.place(number, image)}: {results[cells]}"
                for number, image, cells, _ in source.rows
                if cells not in placed[-1]
            ]

    return _hierarchy(names, placed, given, closed, where, problems), placed


def _count_labels(source: Records) -> Counter[Cells]:
    source.rows = list(source.rows)
    uses = Counter(cells for _, _, cells, _ in source.rows)
    uses.update(dict.fromkeys(source.classes, 0))
    require(len(uses) <= 20 * MAX_CLASSES, f"{source.path} has more than the limit of {MAX_CLASSES:,} classes.")
    return uses


def _at_levels(source: Records, labels: Iterable[Cells], names: Sequence[str] | None, keep: list[int] | None) -> Labels:
    """Return each label without the levels that are not kept."""
    if source.levels and names and not keep:
        require(
            len(source.levels) == len(names),
            f"{source.path} has the levels {', '.join(source.levels)}, but these are needed: {', '.join(names)}.",
        )
    return {cells: tuple(cells[at] for at in keep if at < len(cells)) if keep else cells for cells in labels}


def _read_names(
    sources: Sequence[Records],
    labels: list[Labels],
    uses: list[Counter[Cells]],
    names: Sequence[str],
    given: Hierarchy | None,
    speller: Speller,
    renames: Mapping[str, str],
    problems: Problems,
) -> list[dict[Cells, Outcome | None]]:
    """Turn the `labels` into cleaned and folded names, and return what became of each."""
    bare = [given is not None and source.any_level for source in sources]
    typed: Counter[Cells] = Counter()
    for part, counts, is_any in zip(labels, uses, bare, strict=True):
        typed.update({label: counts[cells] for cells, label in part.items() if not (is_any and len(label) == 1)})
    cleaner = Cleaner(names, typed, given, speller, renames, problems.changes)
    cleaned = cleaner.clean()
    outcomes: list[dict[Cells, Outcome | None]] = [{} for _ in sources]
    for part, counts, is_any, outcome in zip(labels, uses, bare, outcomes, strict=True):
        for cells, label in part.items():
            read = (cleaner.clean_bare(label[0]),) if is_any and len(label) == 1 else cleaned[label]
            part[cells] = speller.keys(read, counts[cells])
            outcome[cells] = _outcome(cells, part[cells], label in cleaner.changed, speller)
    return outcomes


def _look_up(
    sources: Sequence[Records],
    labels: list[Labels],
    lineages: Lineages,
    names: Sequence[str],
    has_tree: bool,
    closed: bool,
    problems: Problems,
) -> dict[int, dict[Cells, Cells | LabelError]]:
    """Return each label's whole path or its error, by the source's position."""

    def is_bare(source: Records, label: Cells) -> bool:
        is_new_folder = not (closed or source.unit) and len(label) == 1 and not lineages.has(label[0])
        return has_tree and source.any_level and len(label) == 1 and not is_new_folder

    too_deep = LabelError(f"the label has more than the {len(names)} levels {', '.join(names)}.")
    found: dict[int, dict[Cells, Cells | LabelError]] = {}
    # A class that the page adds cannot make an older label ambiguous, and an answer to `suggest` may name it.
    for turn in range(3):
        own = [at for at, source in enumerate(sources) if turn == source.suggested * (1 + (source.decisions is None))]
        for at in own if closed and turn == 1 else ():
            if added := lineages.extend(labels[at].values()):
                problems.notices.append(
                    f"{sources[at].path} adds {len(added):,} classes to the taxonomy, such as {added[0]}."
                )
        resolved = lineages.resolve_and_bridge(
            label
            for at in own
            for label in labels[at].values()
            if len(label) <= len(names) and not is_bare(sources[at], label)
        )
        for at in own:
            found[at] = {
                cells: _flaw(cells)
                or (lineages.find_anywhere(label[0]) if is_bare(sources[at], label) else resolved.get(label, too_deep))
                for cells, label in labels[at].items()
            }
    return found


def _hierarchy(
    names: Sequence[str], placed: list[Placed], given: Hierarchy | None, closed: bool, where: str, problems: Problems
) -> Hierarchy:
    paths = {path for part in placed for path, _ in part.values() if path}
    if given:  # a taxonomy's branch that ended early may have been given children, but a model's classes all stay
        paths |= set(given.given_paths() if closed else given.paths[-1])
    if not paths:
        problems.raise_errors()
    most = max(MAX_CLASSES, given.sizes[-1] if given and not closed else 0)  # a saved model may predate the limit
    require(len(paths) <= 2 * most, f"{where} has more than the limit of {MAX_CLASSES:,} classes.")
    hierarchy = Hierarchy.from_paths(names, paths)
    require(hierarchy.sizes[-1] <= most, f"{where} has more than the limit of {MAX_CLASSES:,} classes.")
    if bridged := [
        level for level, found in zip(names, hierarchy.placeholders().T, strict=True) if found.any() and not given
    ]:
        problems.notices.append(
            f"No label gives some taxa a {' or '.join(bridged)}. They are under a placeholder such as "
            f"'{placeholder(bridged[0])}', which is never given as an answer."
        )
    return hierarchy


def _outcome(cells: Cells, keys: Cells, is_changed: bool, speller: Speller) -> Outcome | None:
    names = [cell for cell in cells if fold(cell)]
    unknown = sum(speller.is_unknown(fold(name)) for name in names)
    if not keys:
        reason = "a word for unknown" if unknown == len(names) else "a taxon above the top level, or one in doubt"
        return left_out(reason) if names else None
    if is_changed or any(speller.lacks_name(name) and not speller.is_unknown(fold(name)) for name in names):
        return changed("by --rename or the rules for scientific names")
    return changed("a word for unknown at some level") if unknown else AS_TYPED


def _flaw(cells: Cells) -> LabelError | None:
    for cell in cells:
        if len(cell) > MAX_NAME_LENGTH:
            return LabelError(f"a name is longer than the limit of {MAX_NAME_LENGTH} characters.")
        if "\ufffd" in cell:
            return LabelError(f"'{cell}' has a letter that was lost when the file was once saved in another encoding.")
        if "\n" in cell.strip() and any(mark in cell for mark in ",;\t"):
            return LabelError("a name runs on into the next row. Is a quote left open?")
    return None


def _used_levels(
    sources: Sequence[Records],
    uses: list[Counter[Cells]],
    names: Sequence[str] | None,
    speller: Speller,
    problems: Problems,
    may_grow: bool,
) -> list[int] | None:
    """Return the levels to keep if some are empty in every row. A tree that may grow keeps those below its labels."""
    if not names or not all(
        source.levels or not any(map(any, counts)) for source, counts in zip(sources, uses, strict=True)
    ):
        return None
    cells = {pair for counts in uses for label in counts for pair in enumerate(label)}
    filled = {level for level, cell in cells if fold(cell) and not speller.lacks_name(cell)}
    empty = [
        level
        for level in range(max(filled, default=0) if may_grow or not filled else len(names))
        if level not in filled
    ]
    if not empty:
        return None
    problems.notices.append(f"These levels are empty, and are left out: {', '.join(names[level] for level in empty)}.")
    return [level for level in range(len(names)) if level not in empty]
