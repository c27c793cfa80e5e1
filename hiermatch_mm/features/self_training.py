"""Rounds of ridge regression onto labels and soft pseudo-labels, and a few steps of logistic regression to finish."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from hiermatch_mm.errors import require
from hiermatch_mm.features.ridge import Ridge, leave_one_out

_FIRST_PENALTY, _FIRST_SHARPNESS = 1.0, 0.2  # the fit on labels alone is trusted less
_STEPS, _STAY, _BATCH = 8, 0.3, 8192
_STRONGEST_PULL, _PULL_AT_UNIT_VARIANCE = 8.0, 0.45


@dataclass(frozen=True)
class HeadSettings:
    """A frozen config's `model.head`. The defaults are meant for every dataset.

    Attributes:
        penalty: Of the ridge regression, on features of unit length.
        sharpness: How far a typical image's best logit lies above its mean one, when pseudo-labels are made.
        rounds: Of pseudo-labelling.
    """

    penalty: float = 0.1
    sharpness: float = 10.0
    rounds: int = 10

    def __post_init__(self) -> None:
        require(min(self.penalty, self.sharpness, self.rounds) > 0, "The settings of model.head must be above 0.")


def self_train(
    inputs: Tensor, weights: Tensor, given: Tensor, followed: np.ndarray, prior: Tensor, settings: HeadSettings
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the weights `[features, classes]`, the bias, and the followed rows' leave-one-out logits.

    Args:
        inputs: `[n, features]`, with a weighted mean of zero. The rows that have a finest label come last.
        weights: `[n]`, and 1 for those.
        given: The classes of those.
        followed: All the other rows, in order, and then some of those.
        prior: `[followed, classes]`: what the names add to the logits, and -inf outside a row's label.
    """
    count, classes = len(inputs) - len(given), prior.shape[1]
    given_sums = torch.zeros(classes, inputs.shape[1]).index_add_(0, given, inputs[count:]).T
    given_sizes, own = torch.bincount(given, minlength=classes), inputs[followed]
    logits = torch.zeros_like(prior)
    if count and len(given):  # each class has the same say here, so the sizes that follow are the images' own
        mean = inputs[count:].mean(dim=0)
        means = (given_sums - mean[:, None] * given_sizes) / given_sizes.clamp(min=1)
        logits = (own - mean) @ Ridge(inputs[count:] - mean, _FIRST_PENALTY).solve(means)
        logits *= _FIRST_SHARPNESS * settings.sharpness / _typical_lead(logits)
        logits *= float((given_sizes > 0).float().mean()) ** 2  # or a few labelled classes would draw all images
        prior = prior + logits  # they stay in every round, or many pseudo-labels could carry a class away

    def pseudo_label(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the followed rows' targets, and each class's size and sum of inputs over all rows."""
        targets = (logits + prior).softmax(dim=1)
        targets[:count] = even_out(targets[:count], given_sizes)
        weighted = weights[:count, None] * targets[:count]
        return targets, weighted.sum(dim=0) + given_sizes, own[:count].T @ weighted + given_sums

    ridge = Ridge(inputs * weights.sqrt()[:, None], settings.penalty)
    leverage = ridge.leverage(own * weights[followed, None].sqrt())
    for _ in range(settings.rounds if count else 1):
        targets, sizes, sums = pseudo_label(logits)
        weight, shares = ridge.solve(sums), sizes / weights.sum()
        # A small or diffuse class gets small outputs even for its own images, and would shrink with each round.
        for_own = ((weight * sums).sum(dim=0) / (sizes + 1e-6) + shares).clamp(min=1e-12)
        scale = (for_own / for_own.mean()).clamp(min=0.03).rsqrt()
        # Without its own pseudo-label, or an image would only confirm that.
        outputs = leave_one_out(own @ weight, targets - shares, leverage) + shares
        scale *= settings.sharpness / _typical_lead(outputs * scale)
        logits = outputs * scale
    return _refine(weight * scale, shares * scale, inputs, weights, pseudo_label(logits)[2]), shares * scale, logits


def _refine(start: Tensor, bias: Tensor, inputs: Tensor, weights: Tensor, sums: Tensor) -> Tensor:
    """Lower the cross-entropy to the targets, near `start`. Ridge regression underfits where images are many."""
    weight = start.clone(memory_format=torch.contiguous_format)

    def loss() -> float:
        moved = weight - start
        total, gradient = _STAY / 2 * float(moved.square().sum()) - float((weight * sums).sum()), _STAY * moved - sums
        for part, counts in zip(inputs.split(_BATCH), weights.split(_BATCH), strict=True):
            logits = torch.addmm(bias, part, weight)
            total += float(counts @ logits.logsumexp(dim=1))
            gradient.addmm_(part.T, counts[:, None] * logits.softmax(dim=1))
        weight.grad = gradient.contiguous()
        return total

    torch.optim.LBFGS([weight], max_iter=_STEPS, history_size=5, line_search_fn="strong_wolfe").step(loss)
    return weight


def _typical_lead(outputs: Tensor) -> Tensor:
    return (outputs.amax(dim=1) - outputs.mean(dim=1)).mean().clamp(min=1e-3)


def even_out(probs: Tensor, given_sizes: Tensor, classes: Tensor | None = None) -> Tensor:
    """Move doubtful images from large classes to small ones (unbalanced Sinkhorn).

    The pull is weaker the more the sizes differ, since the differences are then real and not mistakes.
    `classes` has the class of each probability, if a row does not have them all.
    """

    def sizes_under(factors: Tensor) -> Tensor:
        if classes is None:
            return factors * (probs.T @ (1 / (probs @ factors))) + given_sizes
        return given_sizes.float().index_add(0, classes.ravel(), normalize(probs * factors[classes], p=1).ravel())

    bias = torch.zeros(len(given_sizes))
    variance = float((sizes_under(bias.exp()) + 1).log().var(correction=0))
    pull = min(_STRONGEST_PULL, _PULL_AT_UNIT_VARIANCE / (variance + 1e-6))
    for _ in range(6):
        sizes = sizes_under(bias.exp()) + 0.5
        bias -= (pull * (sizes / sizes.mean()).log() + bias) / (1 + pull)
    probs = probs * (bias.exp() if classes is None else bias.exp()[classes])
    return probs / probs.sum(dim=1, keepdim=True)
