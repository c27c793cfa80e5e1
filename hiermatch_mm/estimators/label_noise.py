"""How many of some held-out labels are wrong, and which."""

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.estimators.evidence import label_probabilities

_FACTORS = torch.logspace(-2, 1, 13, base=2)


def label_odds(log_probs: Tensor, allowed: Tensor, by_chance: Tensor) -> Tensor:
    """Return `[n, temperatures]`: how much likelier the model finds each label than one given at random."""
    return label_probabilities(log_probs.clamp(min=-1e4), _FACTORS, 0.0, allowed) / by_chance[:, None]


def chance_of_wrong(odds: Tensor) -> np.ndarray:
    """Return each label's posterior probability of having been given at random.

    A label comes from the model with probability 1 - e, and by chance with probability e. That rate is fitted together
    with a temperature, so that a model which is too sure of itself does not pass its own mistakes off as the labels'.
    """
    rates = torch.linspace(0, 0.3, 61)[:, None]
    likelihoods = torch.stack([(1 - rates) * of_factor + rates for of_factor in odds.T]).clamp(min=1e-30)
    # Too high a rate would excuse real mistakes, so a rate must be paid for.
    best = (likelihoods.log().sum(dim=2) - 4 * len(odds) ** 0.5 * rates[:, 0]).argmax()
    return (rates[best % len(rates)] / likelihoods.flatten(0, 1)[best]).numpy()
