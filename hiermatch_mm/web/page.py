"""From `label`'s arguments to the parts of the page."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hiermatch_mm.apis.fitting import describe_fit, fit
from hiermatch_mm.apis.recipes import recipe_config
from hiermatch_mm.artifacts.model_folder import ModelFolder
from hiermatch_mm.devices import choose_device
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.labels import read_catalogue
from hiermatch_mm.labels.decisions import HEADINGS, LAYOUT, PHOTO_ID
from hiermatch_mm.labels.names.spelling import UNKNOWN_NAMES, Speller, fold_heading
from hiermatch_mm.labels.records import PARTS
from hiermatch_mm.progress import announce
from hiermatch_mm.web.calls import Calls
from hiermatch_mm.web.learner import Learner
from hiermatch_mm.web.ledger import Ledger
from hiermatch_mm.web.queues import Queues
from hiermatch_mm.web.screens import Screens
from hiermatch_mm.web.session import Session
from hiermatch_mm.web.tree import ClassTree


@dataclass(frozen=True)
class Page:
    session: Session
    learner: Learner
    calls: Calls


@contextmanager
def open_page(
    labels: Sequence[str | Path],
    out: Path,
    model: Path | None = None,
    reading: Mapping[str, Any] | None = None,
    *,
    backbone: str | None = None,
    weights: str | None = None,
    image_size: int | None = None,
    device: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Iterator[Page]:
    """Read the labels and any earlier decisions. The learner is not yet started.

    Args:
        model: The folder that the page's button writes. By default it is named after `out`.
        reading: Arguments of `read_catalogue`. The others are as for `fit`.
    """
    reading, folder = dict(reading or {}), ModelFolder(model or out.with_name(f"{out.stem}_model"))
    dataset = {"labels": list(map(str, labels))} | ({"image_size": image_size} if image_size else {})
    cfg = recipe_config("frozen", dataset, backbone, weights, None, options or {})
    cfg.device = str(choose_device(device))
    inputs = [*labels, *filter(None, (reading.get("taxonomy"), reading.get("rename")))]
    with closing(Ledger(out, inputs)) as ledger:

        def write_model() -> list[str]:
            files = [*labels, *[ledger.path] * bool(ledger.rows)]
            settings: dict[str, Any] = {
                "backbone": backbone,
                "weights": weights,
                "image_size": image_size,
                "options": options,
            }
            fitted = fit(
                files,
                folder.path,
                skip_bad_images=True,
                overwrite=folder.weights.exists(),
                device=device,
                **settings,
                **reading,
            )
            return describe_fit(fitted)

        session = _session(labels, ledger, reading)
        queues = Queues(session)
        learner = Learner(cfg, queues, write_model)
        calls = Calls(Screens(queues, learner), lambda: {"path": str(folder.path), "exists": folder.weights.exists()})
        yield Page(session, learner, calls)


def _session(labels: Sequence[str | Path], ledger: Ledger, reading: dict[str, Any]) -> Session:
    """Test photos are left out, and validation photos are only scored on."""
    catalogue = read_catalogue([*labels, *[ledger.path] * bool(ledger.rows)], may_lack_classes=True, **reading)
    catalogue.problems.raise_errors()
    if ledger.rows:
        ledger.follow(catalogue.sources[-1].followed, catalogue.sources[-1].headings)
    for account in catalogue.accounts:
        announce(account.describe())
    for notice in catalogue.problems.notices:
        warnings.warn(notice, Notice, stacklevel=1)
    hierarchy, is_val = catalogue.labels.hierarchy, catalogue.parts == PARTS.index("val")
    for level in hierarchy.levels:
        is_ours = fold_heading(level) in map(fold_heading, (*HEADINGS, PHOTO_ID, LAYOUT))
        require(not is_ours, f"A level cannot be named '{level}', which the table of decisions uses.")
    training = [catalogue.images[row] for row in catalogue.rows("train")]
    require(training, "There are no training photos to label.")
    require(
        any(map(os.path.isfile, training)),
        f"None of the photos is there, such as {training[0]}. Say where they are with --images.",
    )
    rows = np.union1d(catalogue.rows("train"), np.flatnonzero(is_val & (catalogue.labels.depths > 0)))
    is_named = (
        reading.get("taxonomy")
        or reading.get("levels")
        or any(s.levels for s in catalogue.sources[: -1 if ledger.rows else None])
    )
    speller = Speller(UNKNOWN_NAMES if reading.get("unknown") is None else reading["unknown"])
    return Session(catalogue.take(rows), ClassTree(hierarchy, catalogue.descriptions, speller, not is_named), ledger)
