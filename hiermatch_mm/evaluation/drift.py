"""Notices when a batch of images looks unlike those that the thresholds were set on."""

import math

from hiermatch_mm.evaluation.calibration import FEWEST_TRIALS, familiar_from
from hiermatch_mm.evaluation.trials import Trials

_FEWEST, _RISE, _ERRORS, _UNTRIED = 10, 0.2, 3, 0.15


def describe_drift(unfamiliar: int, total: int, trials: Trials | None) -> str | None:
    """Say so if far more images have a high novelty than the held-out ones had, and more than chance explains."""
    usual, tried = _UNTRIED, FEWEST_TRIALS
    if trials is not None and len(trials) >= FEWEST_TRIALS:
        usual, tried = float((trials.reading.likeness < familiar_from(trials)).float().mean()), len(trials)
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
