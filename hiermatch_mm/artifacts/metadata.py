"""What a checkpoint of any version says about its model, with types."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiermatch_mm.artifacts.checkpoint import Checkpoint
from hiermatch_mm.artifacts.migrations import with_new_names
from hiermatch_mm.artifacts.privacy import label_marks
from hiermatch_mm.estimators.answers import Reader
from hiermatch_mm.estimators.calibration_set import CalibrationSet
from hiermatch_mm.evaluation import Decoder, Predictions
from hiermatch_mm.structures import Hierarchy


@dataclass(frozen=True)
class HeadNotes:
    """What the head of a frozen model goes by. `Evidence` explains most of it. Before version 4, the last are unknown.

    Attributes:
        encoders: Each one's share.
        names_seem_to_work: Whether the images vary as the names do, which takes no label to see.
    """

    encoders: list[float]
    names: float | None
    names_seem_to_work: bool
    unlabelled_weight: float | None = None
    temperature: float | None = None
    outliers: int = 0
    uses_unlabelled: bool = True


@dataclass(frozen=True)
class Metadata:
    """Everything but the weights.

    Attributes:
        model: The settings that rebuild it, and `config` those of its whole run.
        images: The number of training images, and `labelled` of those with a label at each level.
        scores: On held-out labels, if there were any. These and the next four are as in `Assessment`.
        gains: As `Validation.gains` gives them.
        calibration_set: That of a new site if `is_site_calibrated`, and else that of the fit.
        trained_on: The content numbers of its labelled training files, if it knows them.
        label_marks: Otherwise these stand for its label files.
    """

    hierarchy: Hierarchy
    top_down: bool
    step: int
    seed: int
    model: Mapping[str, Any]
    config: Mapping[str, Any]
    head: HeadNotes | None
    images: int
    labelled: list[int]
    labels_per_class: list[list[int]]
    has_validation_images: bool
    scores: Mapping[str, float] | None
    no_score: str | None
    held_out: Predictions | None
    suggested: bool
    doubtful: int
    gains: Mapping[str, Mapping[str, float]]
    calibration_set: CalibrationSet | None
    is_site_calibrated: bool
    trained_on: np.ndarray | None
    label_marks: list[str]

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Metadata":
        checkpoint = with_new_names(checkpoint)
        meta = checkpoint["meta"]
        hierarchy, notes = Hierarchy.from_dict(meta["hierarchy"]), meta.get("assessment", {})
        held_out = Predictions.from_tensors(checkpoint["held_out"]) if "held_out" in checkpoint else None
        calibration_set = None
        if saved := checkpoint.get("site_calibration_set") or checkpoint.get("calibration_set"):
            calibration_set = CalibrationSet.from_tensors(saved)
        elif held_out:
            reader = Reader(Decoder(hierarchy), meta["labels_per_class"])
            calibration_set = CalibrationSet.from_predictions(reader, held_out)
        return cls(
            hierarchy=hierarchy,
            top_down=meta.get("top_down", False),
            step=meta["iter"],
            seed=meta["seed"],
            model=meta["model"],
            config=meta["config"],
            head=HeadNotes(**meta["evidence"]) if "evidence" in meta else None,
            images=meta["labels"]["training"]["images"],
            labelled=meta["labels"]["training"]["labelled"],
            labels_per_class=meta["labels_per_class"],
            has_validation_images="validation" in meta["labels"],
            scores=meta.get("val"),
            no_score=notes.get("no_score"),
            held_out=held_out,
            suggested=notes.get("suggested", False),
            doubtful=notes.get("doubtful", 0),
            gains=notes.get("gains", {}),
            calibration_set=calibration_set,
            is_site_calibrated="site_calibration_set" in checkpoint,
            trained_on=checkpoint["trained_on"].numpy() if "trained_on" in checkpoint else None,
            label_marks=[] if "trained_on" in checkpoint else label_marks(meta),
        )
