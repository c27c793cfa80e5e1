"""Builds the hierarchy that a set of records describes, and places each label in it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from hiermatch_mm.errors import require
from hiermatch_mm.labels.cleaning import Cleaner
from hiermatch_mm.labels.lineage import LabelError, Lineages
from hiermatch_mm.labels.names import MAX_NAME_LENGTH, Speller, fold, fold_heading
from hiermatch_mm.labels.records import MAX_CLASSES, MAX_LEVELS, Cells, Problems, Records
from hiermatch_mm.structures import Hierarchy
from hiermatch_mm.structures.hierarchy import placeholder

_OUR_COLUMNS = ("image", "answer", "answer_level", "error", "ask_about", "candidates")


def build_tree(
    sources: Sequence[Records],
    levels: Sequence[str] | None,
    given: Hierarchy | None,
    closed: bool,
    speller: Speller,
    problems: Problems,
    renames: Mapping[str, str],
    may_lack_classes: bool = False,
) -> tuple[Hierarchy, list[dict[Cells, Cells]]]:
    """Return the tree, and for each source the class path of each label that has no error."""
    uses = []
    for source in sources:
        source.rows = list(source.rows)
        uses.append(Counter(cells for _, _, cells, _ in source.rows))
        uses[-1].update(dict.fromkeys(source.classes, 0))
        require(len(uses[-1]) <= 20 * MAX_CLASSES, f"{source.path} has more than the limit of {MAX_CLASSES:,} classes.")
    names = given.levels if given else next((source.levels for source in sources if source.levels), levels)
    keep = None if given else _used_levels(sources, uses, names, speller, problems)
    if names and keep:
        names = [names[level] for level in keep]

    labels: list[dict[Cells, Cells]] = []
    for source, counts in zip(sources, uses, strict=True):
        if (
            source.levels
            and names
            and not keep
            and list(map(fold_heading, source.levels)) != list(map(fold_heading, names))
        ):
            require(
                len(source.levels) == len(names),
                f"{source.path} has the levels {', '.join(source.levels)}, but these are needed: {', '.join(names)}.",
            )
        labels.append(
            {cells: tuple(cells[at] for at in keep if at < len(cells)) if keep else cells for cells in counts}
        )
    bare = [given is not None and source.any_level for source in sources]
    typed: Counter[Cells] = Counter()
    for part, counts, is_any in zip(labels, uses, bare, strict=True):
        typed.update({label: counts[cells] for cells, label in part.items() if not (is_any and len(label) == 1)})
    cleaner = Cleaner(names or (), typed, given, speller, renames, problems.changes)
    cleaned = cleaner.clean()
    for part, counts, is_any in zip(labels, uses, bare, strict=True):
        for cells, label in part.items():
            read = (cleaner.clean_bare(label[0]),) if is_any and len(label) == 1 else cleaned[label]
            part[cells] = speller.keys(read, counts[cells])
    depth = max((len(label) for part in labels for label in part.values()), default=0)
    where = ", ".join(str(source.path) for source in sources)
    if not (depth or given):
        problems.raise_errors()
        if may_lack_classes:
            names = names or ["level1"]
            return Hierarchy.from_paths(names, [[placeholder(names[0])]]), [dict.fromkeys(part, ()) for part in labels]
    require(depth or given, f"{where}: no image has a label. To start without any, list the classes in --taxonomy.")
    names = list(names or (f"level{level + 1}" for level in range(depth)))
    require(len(names) <= MAX_LEVELS, f"{where} has {len(names)} levels, over the limit of {MAX_LEVELS}.")
    for name in names:
        require(name not in _OUR_COLUMNS, f"{where}: a level cannot be named '{name}', which our own tables use.")

    def is_bare(source: Records, label: Cells) -> bool:
        is_new_folder = not (closed or source.unit) and len(label) == 1 and not lineages.has(label[0])
        return given is not None and source.any_level and len(label) == 1 and not is_new_folder

    lineages = Lineages(names, speller, given, closed)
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
    placed = []
    for source, (_, results) in zip(sources, sorted(found.items()), strict=True):
        placed.append({cells: result for cells, result in results.items() if isinstance(result, tuple)})
        if len(placed[-1]) < len(results):
            problems.errors += [
                f"{source.place(number, image)}: {results[cells]}"
                for number, image, cells, _ in source.rows
                if cells not in placed[-1]
            ]

    paths = {path for part in placed for path in part.values() if path}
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
    return hierarchy, placed


def _flaw(cells: Cells) -> LabelError | None:
    for cell in cells:
        if len(cell) > MAX_NAME_LENGTH:
            return LabelError(f"a name is longer than the limit of {MAX_NAME_LENGTH} characters.")
        if "\n" in cell.strip() and any(mark in cell for mark in ",;\t"):
            return LabelError("a name runs on into the next row. Is a quote left open?")
    return None


def _used_levels(
    sources: Sequence[Records],
    uses: list[Counter[Cells]],
    names: Sequence[str] | None,
    speller: Speller,
    problems: Problems,
) -> list[int] | None:
    """Return the levels to keep if some column above the finest label is empty in every row."""
    if not names or not all(source.levels for source in sources):
        return None
    cells = {pair for counts in uses for label in counts for pair in enumerate(label)}
    filled = {level for level, cell in cells if fold(cell) and not speller.lacks_name(cell)}
    empty = [level for level in range(max(filled, default=0)) if level not in filled]
    if not empty:
        return None
    problems.notices.append(f"These levels are empty, and are left out: {', '.join(names[level] for level in empty)}.")
    return [level for level in range(len(names)) if level not in empty]
