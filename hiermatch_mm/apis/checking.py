"""What a set of labels holds, and what is wrong with it. Needs no model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiermatch_mm.images.grouping import group_photos
from hiermatch_mm.images.inspection import inspect_images
from hiermatch_mm.labels import Labels, as_list, read_catalogue
from hiermatch_mm.labels.account import Account
from hiermatch_mm.labels.records import PARTS
from hiermatch_mm.structures import Hierarchy, LabelTable
from hiermatch_mm.structures.hierarchy import placeholder


@dataclass(frozen=True)
class CheckResult:
    """`errors` and `bad_images` would stop training. `notices` would not."""

    labels: LabelTable
    splits: dict[str, int]
    unlabelled_classes: list[str]
    errors: list[str]
    bad_images: list[str]
    notices: list[str]
    groups: list[list[str]]
    """The photos of each group that has several. Each is held out as a whole."""
    changed_names: dict[str, str]
    """Each label that was not read as it was typed."""
    accounts: list[Account]
    """What became of each source's labels."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "images": len(self.labels),
            "levels": list(self.labels.hierarchy.levels),
            "classes": list(self.labels.hierarchy.sizes),
            "labelled": self.labels.counts,
            "splits": self.splits,
            "classes_without_labels": self.unlabelled_classes,
            "errors": self.errors + self.bad_images,
            "notices": self.notices,
            "groups": self.groups,
            "changed_names": self.changed_names,
            "accounts": [account.to_dict() for account in self.accounts],
        }


def check(labels: Labels | Sequence[Labels], *, open_images: bool = True, **reading: Any) -> CheckResult:
    """Read labels as `fit` would. `reading` is `images`, `taxonomy` and the rest of `read_catalogue`'s."""
    catalogue = read_catalogue(as_list(labels), **reading)
    hierarchy, problems = catalogue.labels.hierarchy, catalogue.problems
    opened, grouping, bad = inspect_images(catalogue) if open_images else (catalogue, group_photos(catalogue, None), [])
    problems.notices += filter(None, [grouping.describe()])
    if hierarchy.sizes[-1] == 1:
        problems.notices.append("There is only one class, so a model would give it to every photo.")
    training = catalogue.labels.values[catalogue.rows("train")]
    if not problems.errors and not (training >= 0).any():
        problems.notices.append("No training image has a label, so a fit would have only the class names to go by.")
    never = np.setdiff1d(np.arange(hierarchy.sizes[-1]), training[:, -1])
    return CheckResult(
        catalogue.labels,
        {part: len(catalogue.rows(part)) for part in PARTS},
        sorted(" > ".join(hierarchy.paths[-1][at]) for at in never),
        problems.errors,
        bad,
        problems.notices + _namesakes(hierarchy),
        [[opened.images[row] for row in rows.tolist()] for rows in grouping.members()],
        dict(sorted(problems.changes.items())),
        catalogue.accounts,
    )


def _namesakes(hierarchy: Hierarchy) -> list[str]:
    """A name under two parents is two classes, but a mistyped lineage looks the same."""
    notices = []
    for level, paths in zip(hierarchy.levels, hierarchy.paths, strict=True):
        parents = defaultdict(list)
        for path in paths:
            if path[-1] not in (*path[-2:-1], placeholder(level)):  # a parent's name is reported with the parent
                parents[path[-1]].append(" > ".join(path[:-1]))
        for name, above in parents.items():
            if len(above) > 1:
                shown = "; ".join(above[:4]) + ("; ..." if len(above) > 4 else "")
                notices.append(f"The {level} '{name}' is {len(above)} classes, under: {shown}.")
    return notices
