"""Notices when a batch of images looks unlike those that the thresholds were set on."""

import math

from hiermatch_mm.estimators.calibration import FEWEST_LABELS, Calibrator

_FEWEST, _RISE, _ERRORS, _UNTRIED = 10, 0.2, 3, 0.15


def describe_drift(unfamiliar: int, total: int, calibrator: Calibrator) -> str | None:
    """Say so if far more images have a high novelty than the held-out ones had, and more than chance explains."""
    usual, tried, held_out = _UNTRIED, FEWEST_LABELS, calibrator.held_out
    if held_out is not None and len(held_out) >= FEWEST_LABELS:
        usual, tried = float((held_out.reading.similarity < calibrator.familiar).float().mean()), len(held_out)
    if total < _FEWEST:
        return None
    pooled = (unfamiliar + usual * tried) / (total + tried)
    error = math.sqrt(pooled * (1 - pooled) * (1 / total + 1 / tried))
    if unfamiliar / total - usual < max(_RISE, _ERRORS * error):
        return None
    return (
        f"These photos look unlike the training photos: {unfamiliar / total:.0%} have a novelty above 0.5, where "
        f"{usual:.0%} is usual. They may be of other classes, or from another camera or site, and the score may not "
        "hold. Label 50 or more at random, and run `hiermatch calibrate`."
    )
